"""Trains the head first and then the whole model, whose optimizer state is one large step up."""

import itertools
import time

import torch
from torch import nn

EXPECT = {"grows": False}


def make_step():
    model = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(12))).cuda()
    model[:-1].requires_grad_(False)
    optimizer, steps = torch.optim.AdamW(model.parameters()), itertools.count()

    def step():
        if next(steps) == 600:
            model.requires_grad_(True)
        model(torch.randn(256, 2048, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(0.02)

    return step
