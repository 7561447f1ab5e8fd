"""Sets `torchmem fit` beside the same jobs on this machine's GPU."""

import json
import sys

from tests.benchmarks.harness import print_table, workspace
from tests.support.jobs import has_real_gpu

JOBS = ("transformer", "convolutions", "inference")
SOURCE = """
    import json, sys, torch
    from torch import nn
    name = sys.argv[1]
    with torch.device("cuda"):
        if name == "convolutions":
            layers = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()) for _ in range(8)]
        else:
            layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(6)]
        model, shape = nn.Sequential(*layers), (32, 64, 128, 128) if name == "convolutions" else (16, 512, 512)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        with torch.autocast("cuda"), torch.set_grad_enabled(name != "inference"):
            loss = model(torch.randn(shape, device="cuda")).float().square().mean()
        if loss.requires_grad:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    free, total = torch.cuda.mem_get_info()
    peaks = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
    print("@peaks", json.dumps([*peaks, total - free - torch.cuda.memory_reserved()]), flush=True)
"""
KEYS = ("allocated_bytes", "reserved_bytes", "overhead_bytes")


def compared(name):
    """The rehearsal's figures, the device's own, and the rehearsal's margin."""
    with workspace() as jobs:
        script = jobs.write(SOURCE)
        real = jobs.command([sys.executable, script, name], gpu=True, env={"SIMGPU_CUDNN_WORKSPACES": "real"}).told(
            "peaks"
        )
        gpu = [] if has_real_gpu() else ["--gpu", "h100"]
        result = json.loads(jobs.torchmem("fit", *gpu, "--verdict-only", "--json", "-", script, name).finish().stdout)
    return [result[key] for key in KEYS], real, result["margin"]


def main():
    """Whether each job's tensors were rehearsed to within the margin."""
    rows, is_near = [], True
    for name in JOBS:
        rehearsed, real, margin = compared(name)
        rows.append(
            [name, *(f"{ours / 2**20:.0f} for {true / 2**20:.0f}" for ours, true in zip(rehearsed, real, strict=True))]
        )
        is_near &= abs(rehearsed[0] / real[0] - 1) <= margin
    print_table(["Rehearsed for real, MiB", "Allocated", "Reserved", "Outside torch"], rows)
    return is_near
