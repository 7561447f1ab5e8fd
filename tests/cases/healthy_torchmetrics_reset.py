"""Tracks a ranking metric, and resets it after each short epoch."""

import itertools
import time

import torch
from torchmetrics.classification import MulticlassAUROC

EXPECT = {"grows": False}


def make_step():
    model, auroc, steps = torch.nn.Linear(64, 500), MulticlassAUROC(num_classes=500), itertools.count(1)

    def step():
        with torch.no_grad():
            auroc.update(model(torch.randn(64, 64)).softmax(1), torch.randint(500, (64,)))
        if next(steps) % 200 == 0:
            auroc.reset()
        time.sleep(0.015)

    return step
