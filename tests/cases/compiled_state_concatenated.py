"""Runs a compiled encoder, and extends one tensor with each batch's codes."""

import time

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["index.codes"]}


class Index:
    def __init__(self):
        self.codes = torch.empty(0, 1024)

    def add(self, codes):
        self.codes = torch.cat([self.codes, codes])  # culprit


def make_step():
    encoder = torch.compile(torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.Tanh()), backend="aot_eager")
    index = Index()

    def step():
        with torch.no_grad():
            index.add(encoder(torch.randn(128, 64)))
        time.sleep(0.1)

    return step
