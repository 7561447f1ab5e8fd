"""Builds an attention bias for each offset, and remembers them all."""

import functools
import itertools
import time

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["position_bias"]}


@functools.cache  # culprit
def position_bias(offset):
    return (torch.arange(192.0)[:, None] - torch.arange(192.0) + offset).abs()


def make_step():
    offsets = itertools.count()

    def step():
        (torch.randn(192, 192) - position_bias(next(offsets))).softmax(1)
        time.sleep(0.02)

    return step
