"""What the benchmarks share: jobs in a folder of their own, and figures with their spread."""

import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

from tests.support.jobs import Jobs, has_real_gpu

JOBS = Path(__file__).parent / "jobs"
GPU = "a real GPU" if has_real_gpu() else "the simulated GPU"


@contextlib.contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as folder:
        jobs = Jobs(Path(folder))
        try:
            yield jobs
        finally:
            jobs.end_all()


def start(jobs, name, *arguments, python=sys.executable, gpu=True, env=None):
    return jobs.command([python, JOBS / f"{name}.py", *arguments], gpu=gpu, env=env)


def result_of(name, *arguments, **keywords):
    """What the job told as its "result"."""
    with workspace() as jobs:
        return start(jobs, name, *arguments, **keywords).finish(timeout=3600).told("result")


def spread(values, digits=2):
    """The median, and the range."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def confidence(values):
    """The mean, and half the width of its 95% interval."""
    return statistics.fmean(values), 1.96 * statistics.stdev(values) / len(values) ** 0.5


def print_table(head, rows):
    for row in [head, ["---"] * len(head), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def print_target(target, figure, is_met):
    print(f"{'met   ' if is_met else 'MISSED'}  {target}: {figure}")
