"""Each episode registers itself with its class."""

import time
from typing import ClassVar

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["Episode.registry"]}


class Episode:
    __slots__ = ("observations",)
    registry: ClassVar[set] = set()

    def __init__(self):
        self.observations = torch.randn(50, 1000)
        Episode.registry.add(self)  # culprit


def make_step():
    def step():
        Episode().observations.mean()
        time.sleep(0.02)

    return step
