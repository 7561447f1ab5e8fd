"""Offloads activations to pinned buffers, and never lets them go."""

import time

import torch

EXPECT = {"grows": True, "cause": "pinned_memory", "names": ["offloaded"]}


def make_step():
    offloaded = []

    def step():
        activation = torch.randn(64, 1024, device="cuda")
        staging = torch.empty(64, 1024, pin_memory=True)
        offloaded.append(staging.copy_(activation, non_blocking=True))  # culprit
        time.sleep(0.03)

    return step
