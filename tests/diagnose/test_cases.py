"""The jobs in tests/cases. Their causes are model-labelled."""

import sys

import pytest

from tests.support.programs import ROOT

RUN = ROOT / "tests" / "cases" / "run.py"
CASES = sorted(path for path in RUN.parent.glob("*.py") if path != RUN)
LEAKING = [path for path in CASES if not path.name.startswith("healthy_")]


def judge(jobs, case, *flags):
    command = [sys.executable, "-B", RUN, "--job", case, jobs.folder / "torchmem", *flags]
    job = jobs.command(command, gpu="simulated" if "cuda" in case.name else False)
    job.process.wait()
    if "the job did not grow" in job.stdout:
        pytest.skip("this run's heap did not fragment, so there was nothing to find")
    assert f"{case.stem}: right" in job.stdout, job.stdout + job.stderr


@pytest.mark.parametrize("case", LEAKING, ids=lambda path: path.stem)
def test_a_leak_is_named(jobs, case):
    judge(jobs, case, "--quick")


@pytest.mark.full
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_job_is_judged_from_its_start(jobs, case):
    judge(jobs, case)
