import pytest

from tests.grafana import big_fleet


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    with big_fleet.loaded(tmp_path_factory.mktemp("fleet")) as loaded:
        yield loaded
