"""Tracks a ranking metric through training and never resets it."""

import time

import torch
from torchmetrics.classification import MulticlassAUROC

EXPECT = {"grows": True, "cause": "tensors", "names": ["auroc.preds"]}


def make_step():
    model = torch.nn.Linear(64, 500)
    auroc = MulticlassAUROC(num_classes=500)

    def step():
        with torch.no_grad():
            auroc.update(model(torch.randn(64, 64)).softmax(1), torch.randint(500, (64,)))  # culprit
        time.sleep(0.015)

    return step
