"""Nearly fills its device, keeps asking for more, records with no bound and hoards host memory."""

import contextlib
import time

import torch

import agent

GIB = 2**30

on_device = torch.empty(int(7.6 * GIB), dtype=torch.uint8, device="cuda")
on_host = b"x" * GIB
agent.start()
torch.cuda.memory._record_memory_history()
while True:
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(GIB, dtype=torch.uint8, device="cuda")
    time.sleep(0.3)
