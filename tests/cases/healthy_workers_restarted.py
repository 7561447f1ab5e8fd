"""Starts new DataLoader workers for each epoch."""

import time

import torch
from torch.utils.data import DataLoader

EXPECT = {"grows": False}


def make_step():
    model, data = torch.nn.Linear(8192, 4), torch.randn(2048, 8192)

    def step():
        for batch in DataLoader(data, batch_size=64, shuffle=True, num_workers=2, multiprocessing_context="fork"):
            model(batch).mean().backward()
            time.sleep(0.05)

    return step
