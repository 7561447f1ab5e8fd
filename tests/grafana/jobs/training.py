"""Trains on a GPU. With the argument `leak` it keeps every output."""

import sys
import time

import torch

import agent


def train(leak):
    model = torch.nn.Linear(512, 512).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    kept_outputs = []
    agent.start()
    while True:
        with agent.phase("train"):
            output = model(torch.randn(512, 512, device="cuda"))
            output.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        if leak:
            kept_outputs.append(output.detach())
        agent.step()
        time.sleep(0.1)


train(leak="leak" in sys.argv)
