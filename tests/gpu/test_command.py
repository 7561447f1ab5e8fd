import pytest

from tests.gpu import rehearsed
from tests.gpu.running import CHECKS, outcome_of
from tests.support.jobs import has_real_gpu

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.full] * (n == "compiled")) for n in CHECKS])
def test_each_check_passes(name):
    result, seen = outcome_of(name)
    assert result == "passed", seen


def test_the_checks_together_may_take_under_eight_minutes():
    assert sum(check.seconds for check in CHECKS.values()) < 8 * 60


@pytest.mark.parametrize(
    "job", [pytest.param(job, marks=[pytest.mark.full] * ("transformer" not in job)) for job in rehearsed.SMALL]
)
def test_a_rehearsal_has_the_peaks_of_the_job_itself(job):
    ours, real = rehearsed.compared(job)
    for key in ("allocated_bytes", "reserved_bytes"):
        assert ours[key] == pytest.approx(real[key], rel=ours["margin"] if has_real_gpu() else 0.001)


@pytest.mark.full
@pytest.mark.skipif(has_real_gpu(), reason="whether they fit depends on the GPU")
@pytest.mark.parametrize("job", rehearsed.SETS["too_large"])
def test_a_job_that_is_too_large_for_80_gb_is_said_to_be(job):
    ours, real = rehearsed.compared(job)
    assert ours["verdict"] == "does_not_fit" and rehearsed.agree(ours, real)
