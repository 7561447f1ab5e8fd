"""Reads steadily through a mapped file, so that resident memory rises with pages that can be reclaimed."""

import itertools
import mmap
import tempfile
import time

import torch

EXPECT = {"grows": False}
RECORD = 2**18


def make_step():
    with tempfile.TemporaryFile(dir="/var/tmp") as file:
        file.truncate(4096 * RECORD)
        records = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    offsets = itertools.cycle(range(0, 4096 * RECORD, RECORD))

    def step():
        start = next(offsets)
        torch.frombuffer(bytearray(records[start : start + RECORD]), dtype=torch.uint8).float().mean()
        time.sleep(0.02)

    return step
