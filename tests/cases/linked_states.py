"""A search whose every state points to the one before it."""

import time
from dataclasses import dataclass

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["current"]}


@dataclass
class State:
    board: torch.Tensor
    parent: "State | None"


def make_step():
    current = State(torch.zeros(192, 192), None)

    def step():
        nonlocal current
        current = State(current.board + 1, current)  # culprit
        time.sleep(0.02)

    return step
