"""The simulated GPU, with and without cuDNN's workspaces, against convolutional runs on a real RTX 3060.

Source: github.com/Stone-ResearchLife/xMem at d61e076, plot/data, with torch 2.6. About three runs of each model were
drawn at random from a part of that data. Each has the rise in the driver's used memory, and whether it ran out with
no limit (0) and under a few others. Those limits, and the place of zero_grad, are inferred from the source's code.
"""

import json
import statistics

from tests.benchmarks.harness import print_table, result_of
from tests.support.programs import ROOT

RUNS = ROOT / "tests" / "fit" / "published" / "xmem_drawn.json"
CONTEXT_MIB = 130
DEVICE = {"COUNT": 1, "CAPABILITY": 86, "PROCESSORS": 28, "MIB": 12037, "CONTEXT_MIB": CONTEXT_MIB}


def row_for(workspaces):
    env = {f"SIMGPU_{name}": value for name, value in (DEVICE | {"CUDNN_WORKSPACES": workspaces}).items()}
    errors, endings, simulated = [], [], result_of("xmem_drawn", RUNS, gpu="simulated", env=env)
    for run, peaks in zip(json.loads(RUNS.read_text()), simulated, strict=True):
        endings += [(real, peak is None) for (_, real), peak in zip(run["ran_out"], peaks, strict=True)]
        if peaks[0] and not run["ran_out"][0][1]:
            errors.append((peaks[0] + CONTEXT_MIB * 2**20) / run["bytes"] - 1)
    wrong = [f"{endings.count(pair)} of {len(endings)}" for pair in ((True, False), (False, True))]
    spread = f"{statistics.median(map(abs, errors)):.1%} ({min(errors):+.1%} to {max(errors):+.1%}) in {len(errors)}"
    return [workspaces or "none", *wrong, spread]


if __name__ == "__main__":
    head = ["Workspaces", "Finished, but really ran out", "Ran out, but really finished", "The peak's error"]
    print_table(head, [row_for(workspaces) for workspaces in ("real", "")])
