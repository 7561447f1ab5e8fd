"""Runs a compiled model on batches of many sizes, with a bounded cache of results."""

import functools
import random
import time

import torch

EXPECT = {"grows": False}


def make_step():
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU()), backend="aot_eager")
    requests = random.Random(0)

    @functools.lru_cache(maxsize=128)
    def answer(request):
        with torch.no_grad():
            return model(torch.randn(2 + request % 200, 256))

    def step():
        answer(requests.randrange(100_000))
        time.sleep(0.02)

    return step
