"""Trains on another thread, from a generator that remembers what it has yielded."""

import threading
import time

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["served"]}


def batches():
    served = []
    while True:
        served.append(torch.randn(16, 1024))  # culprit
        yield served[-1]


def train():
    model = torch.nn.Sequential(torch.nn.Linear(1024, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for batch in batches():
        if not threading.main_thread().is_alive():
            break
        model(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        time.sleep(0.01)


def make_step():
    torch.set_num_threads(1)
    threading.Thread(target=train).start()
    return lambda: time.sleep(0.1)
