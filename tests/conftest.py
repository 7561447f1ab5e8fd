import pytest

from tests.support.jobs import Jobs


@pytest.fixture
def jobs(tmp_path):
    """Starts real jobs, and fails the test if the agent's guard hid a fault in one of them."""
    runner = Jobs(tmp_path)
    yield runner
    runner.end_all()
    for job in runner.started:
        assert "torchmem: internal fault" not in job.stderr, job.stderr
