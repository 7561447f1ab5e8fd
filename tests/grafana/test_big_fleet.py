import pytest

from tests.grafana.big_fleet import LEAKING_RANK, RANKS, SMALL_RUNS
from tests.grafana.generated import DASHBOARDS, panels
from tests.grafana.querying import value

pytestmark = pytest.mark.xdist_group("big-fleet")

LEAK = {"run": "big", "rank": "777", "pool": "cuda:1", "cause": "tensors", "holder": "outputs", "site": "a.py:1"}


@pytest.mark.parametrize("board", ["fleet", "run"])
def test_no_panel_grows_with_the_ranks_but_the_table_of_all_ranks(fleet, board):
    most = {"stat": 1, "timeseries": 10, "table": 20}
    for panel in panels(DASHBOARDS[board]):
        rows = max(len(fleet.ask(target)) for target in panel["targets"])
        assert rows == 2 * RANKS if panel["title"] == "All ranks" else rows <= most[panel["type"]], panel["title"]


def test_the_totals_leave_out_a_stale_push(fleet):
    totals = [value(*fleet.rows("fleet", title)) for title in ("Runs", "Processes", "Runs growing", "Least time left")]
    assert totals == [1 + SMALL_RUNS, RANKS + SMALL_RUNS, 1, 5120]


def test_the_fleet_names_the_one_leaking_rank_and_its_holder(fleet):
    nearest = fleet.rows("fleet", "Nearest to the limit")
    assert len({row["metric"]["run"] for row in nearest}) == 20
    first = max(nearest, key=value)
    assert (first["metric"], value(first)) == (LEAK, 0.95)
    assert [(row["metric"], value(row)) for row in fleet.rows("fleet", "First to run out")] == [(LEAK, 5120)]


def test_the_fleets_chart_gives_no_line_to_a_stale_push(fleet):
    lines = {row["metric"]["run"]: value(row) for row in fleet.rows("fleet", "Device memory")}
    assert (len(lines), lines["big"], "stale" in lines) == (10, 0.95, False)


def test_the_leaking_rank_is_among_those_side_by_side(fleet):
    lines = fleet.rows("run", "Device memory of each rank")
    assert len(lines) == 8
    assert max(lines, key=value)["metric"] == {"rank": str(LEAKING_RANK)}
