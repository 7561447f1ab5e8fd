"""An idle job under one monitor: `idle.py MONITOR [large]`. Each line on stdin makes it tell its CPU and memory."""

import os
import sys
import time

import monitors
import probe
import torch


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


if sys.argv[2:] == ["large"]:
    data = torch.ones(10**10, dtype=torch.uint8)
    batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=32))
    next(batches)
weights = [torch.empty(2**24, device=f"cuda:{index}") for index in range(torch.cuda.device_count())]
before, began = resident(), time.perf_counter()
url = getattr(monitors, sys.argv[1])()
probe.tell("started", {"seconds": time.perf_counter() - began, "url": url})
for line in sys.stdin:
    probe.tell(line.strip(), {"cpu": time.process_time(), "clock": time.monotonic(), "added": resident() - before})
os._exit(0)
