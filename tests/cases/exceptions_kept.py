"""Skips bad batches, and keeps each error for a summary; its traceback keeps the batch."""

import time

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["failures"]}
failures = []


def validate(batch):
    if batch.max() > 1:
        raise ValueError("out of range")


def make_step():
    def step():
        try:
            validate(torch.randn(64, 1024))
        except ValueError as error:
            failures.append(error)  # culprit
        time.sleep(0.03)

    return step
