"""A transformer that records its allocations, and is dumped after some steps: `dumping.py agent|torch STEPS`."""

import os
import sys

import models
import probe
import torch
from pauses import longest_pause, memory

import agent


def dump_with_agent():
    sizes.append(os.path.getsize(agent.snapshot() / "snapshot.json.gz"))


def dump_with_torch():
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    sizes.append(os.path.getsize("snapshot.pickle"))


step, sizes, is_agent = models.transformer(), [], sys.argv[1] == "agent"
step()
before = memory("RssAnon")
if is_agent:
    agent.start(recorder="always")
else:
    torch.cuda.memory._record_memory_history()
for _ in range(int(sys.argv[2])):
    step()
added = memory("RssAnon") - before
pause = longest_pause(dump_with_agent) if is_agent else longest_pause(int, dump_with_torch)
probe.tell("result", {"pause": pause, "file": sizes[0] / 1e6, "added": added})
os._exit(0)
