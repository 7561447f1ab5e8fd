"""The jobs in tests/cases. Their causes are model-labelled."""

import sys

import pytest

from tests.support.programs import ROOT, needs_torch

RUN = ROOT / "tests" / "cases" / "run.py"
CASES = sorted(path for path in RUN.parent.glob("*.py") if path != RUN)
MARKS = {"cuda_pinned_staging": needs_torch((2, 7), "does not count pinned memory")}
ALL = [pytest.param(path, id=path.stem, marks=MARKS.get(path.stem, ())) for path in CASES]
LEAKING = [case for case in ALL if not case.id.startswith("healthy_")]


def judge(jobs, case, *flags):
    command = [sys.executable, "-B", RUN, "--job", case, jobs.folder / "torchmem", *flags]
    job = jobs.command(command, gpu="simulated" if "cuda" in case.name else False)
    job.process.wait()
    if "the job did not grow" in job.stdout:
        pytest.skip("this run's heap did not fragment, so there was nothing to find")
    assert f"{case.stem}: right" in job.stdout, job.stdout + job.stderr


@pytest.mark.parametrize("case", LEAKING)
def test_a_leak_is_named(jobs, case):
    judge(jobs, case, "--quick")


@pytest.mark.full
@pytest.mark.parametrize("case", ALL)
def test_a_job_is_judged_from_its_start(jobs, case):
    judge(jobs, case, "--patient")
