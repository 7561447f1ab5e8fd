"""Evaluates without no_grad, and lists each batch's loss."""

import time

import torch
from torch import nn

EXPECT = {"grows": True, "pool": "cuda:0", "cause": "autograd_graph", "names": ["losses"]}


def make_step():
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 10)).cuda()
    history = {"losses": [], "accuracies": []}

    def step():
        loss = model(torch.randn(64, 512, device="cuda")).square().mean()
        history["losses"].append(loss)  # culprit
        history["accuracies"].append(0.5)
        time.sleep(0.02)

    return step
