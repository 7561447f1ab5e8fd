"""cuDNN's workspaces in a rehearsal, against the same job with torch's own fallback from engine to engine."""

import sys

import pytest

from agent.model.gpus import GPUS
from tests.fit.fitting import MIB, fit
from tests.support.programs import ROOT

MEASURED = ROOT / "tests" / "gpu" / "measured.py"
CONVOLUTIONS = """
import torch
from torch import nn
{setting}
layers = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()) for _ in range(3)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters())
for step in range(3):
    model(torch.ones(32, 64, 128, 128, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
SETTINGS = ["", "torch.backends.cudnn.allow_tf32 = False", "torch.backends.cudnn.deterministic = True"]
ACTIVATION = 32 * 64 * 128 * 128 * 4


def directly(jobs, script, room=0):
    env = {"SIMGPU_CUDNN_WORKSPACES": "real", "SIMGPU_COUNT": 1}
    return jobs.command([sys.executable, MEASURED, room, script], gpu="simulated", env=env).finish().told("measured")


@pytest.mark.parametrize("setting", [pytest.param(s, marks=[pytest.mark.full] * bool(s)) for s in SETTINGS])
def test_the_peak_has_the_workspace_that_torch_prefers_and_the_need_has_one_that_fits(jobs, setting):
    script = jobs.write(CONVOLUTIONS.format(setting=setting))
    result, roomy = fit(jobs, "--gpu", "h100", "--verdict-only", script), directly(jobs, script)
    assert result["allocated_bytes"] == pytest.approx(roomy["allocated_bytes"], abs=2 * MIB)
    assert result["reserved_bytes"] == pytest.approx(roomy["reserved_bytes"], abs=2 * MIB)
    room = result["needed_bytes"] - result["overhead_bytes"]
    assert directly(jobs, script, room + 2 * MIB)["error"] is None
    assert directly(jobs, script, int(0.95 * room))["error"]
    assert setting or roomy["allocated_bytes"] > room + ACTIVATION // 2


def test_a_search_for_the_fastest_engine_does_not_count_as_need(jobs):
    script = jobs.write(CONVOLUTIONS.format(setting="torch.backends.cudnn.benchmark = True"))
    result = fit(jobs, "--gpu", "h100", "--verdict-only", script)
    assert result["needed_bytes"] - result["overhead_bytes"] < 8 * ACTIVATION


@pytest.mark.full
@pytest.mark.parametrize("gpu", {gpu.capability: gpu.name for gpu in GPUS}.values())
def test_cudnn_answers_for_each_generation_of_gpu(jobs, gpu):
    script = jobs.write(CONVOLUTIONS.format(setting="torch.autocast('cuda').__enter__()"))
    result = fit(jobs, "--gpu", gpu, "--verdict-only", script)
    assert result["verdict"] == "fits"
    assert result["allocated_bytes"] > result["peak"]["bytes"] + ACTIVATION // 4
