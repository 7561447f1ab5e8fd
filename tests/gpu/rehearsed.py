"""Sets `torchmem fit` beside the same jobs on this machine's GPU."""

import json
import sys
from pathlib import Path

from tests.benchmarks.harness import print_table, workspace
from tests.support.jobs import has_real_gpu

HERE = Path(__file__).parent
SMALL = [f"jobs/small.py {name}" for name in ("transformer", "convolutions", "inference")]
PUBLISHED = (
    *(f"gpt2_ladder.py {rung}" for rung in ("plain", "fused", "bf16", "layers", "flash", "compiled")),
    *("qwen3_8b_decode.py", "qwen35_sft.py full", "qwen35_sft.py lora"),
    *(f"xmem_runs.py {run}" for run in ("ConvNeXtTiny AdamW 400", "MobeNetV3Large Adagrad 400", "VGG16 AdamW 505")),
)
TOO_LARGE = ("resnet.py 1280", "vit.py 512", "volumes.py 64", "generation.py 128", "llama_trainer.py 16")
SETS = {
    "fit": SMALL,
    "published": [f"../fit/published/{job}" for job in PUBLISHED],
    "too_large": [f"jobs/{job}" for job in TOO_LARGE],
}
KEYS = ("allocated_bytes", "reserved_bytes", "overhead_bytes")
_LIKE_AN_H100 = {"SIMGPU_COUNT": 1, "SIMGPU_MIB": 81008, "SIMGPU_CUDNN_WORKSPACES": "real"}


def compared(job):
    """What the rehearsal says, and what the job itself measured."""
    script, *arguments = job.split()
    words, gpu = [(HERE / script).resolve(), *arguments], [] if has_real_gpu() else ["--gpu", "h100"]
    with workspace() as jobs:
        real = jobs.command([sys.executable, HERE / "measured.py", 0, *words], gpu=True, env=_LIKE_AN_H100)
        rehearsal = jobs.torchmem("fit", *gpu, "--steps", "all", "--verdict-only", "--json", "-", *words)
        rehearsal.process.wait()
        return json.loads(rehearsal.stdout), real.finish().told("measured")


def agree(ours, real):
    if real["error"]:
        return "out of memory" in real["error"] and ours["verdict"] in ("does_not_fit", "too_close")
    is_near = abs(ours.get("allocated_bytes", 0) / real["allocated_bytes"] - 1) <= ours.get("margin", 0)
    return ours["verdict"] in ("fits", "too_close") and is_near


def main(names):
    """Whether each verdict was right, and the tensors of each job that fits were rehearsed to within the margin."""
    rows = []
    for job in (job for name in names for job in SETS[name]):
        ours, real = compared(job)
        figures = [f"{(ours.get(key) or 0) >> 20} for {(real[key] or 0) >> 20}" for key in KEYS]
        ending = real["error"][:45] if real["error"] else "finished"
        rows.append([Path(job).name, *figures, ours["verdict"], ending, "passed" if agree(ours, real) else "FAILED"])
    print_table(["Rehearsed for real, MiB", "Allocated", "Reserved", "Outside torch", "Verdict", "Job", "Result"], rows)
    return all(row[-1] == "passed" for row in rows)
