"""Which runs are nearest to their limit, and why. No panel grows with the number of ranks or runs."""

from grafana.frame import SHARE_COLORS, TARGETS, TIME_LEFT_COLORS, finish, link_to_run, new_dashboard, processes
from grafana.locations import Document
from grafana.panels import Column, Panel, chart, color_steps, listing, number, settings
from grafana.promql import FINDING, PROCESS, block, live, series, share_of_limit, with_finding

ROWS = 20
LINES = 10
BLAME = ("cause", "holder", "site")


def now(expression: str) -> str:
    return block(live(expression, TARGETS))


ALIVE = now(f"{series('up', TARGETS)} == 1")
SHARE = now(share_of_limit(TARGETS))
GROWING = now(f"{series('pool_growth_bytes_per_second', TARGETS)} > 0")
TIME_LEFT = now(series("pool_time_to_limit_seconds", TARGETS))


def worst_of_each_run(pick: str, expression: str) -> str:
    """The pool that `pick` (topk or bottomk) prefers in each run, with its finding."""
    worst = with_finding(f"{pick}({ROWS}, {pick} by (run) (1, {expression}))", TARGETS)
    return f"max by (run, rank, pool, {FINDING}) {block(worst)}"


def totals() -> list[Panel]:
    trouble = color_steps("text", (1, "red"))
    last_oom = series("last_incident_timestamp_seconds", TARGETS, 'trigger="oom"')
    recent_ooms = f"time() - max_over_time({last_oom}[$__range]) < $__range_s"
    return [
        number("Runs", "Runs with a live process.", "none", f"count(count by (run) {ALIVE})"),
        number("Processes", "Live processes under the agent.", "none", f"count{ALIVE}"),
        number(
            "Runs growing", "Runs with confirmed growth in any pool.", "none", f"count(count by (run) {GROWING})"
        ).thresholds(color_steps("text", (1, "orange"))),
        number("Least time left", "Until the first growing pool is full.", "s", f"min{TIME_LEFT}").thresholds(
            TIME_LEFT_COLORS
        ),
        number(
            "Runs with an OOM", "Within the time range.", "none", f"count(count by (run) ({recent_ooms}))"
        ).thresholds(trouble),
        number(
            "Deaths",
            "Processes that ended without stopping the agent, within the time range.",
            "none",
            f"count(max_over_time({series('died_info', TARGETS)}[$__range]))",
        ).thresholds(trouble),
    ]


def nearest_to_limit() -> Panel:
    share = Column("share of limit", "percentunit", worst_of_each_run("topk", SHARE), SHARE_COLORS)
    return listing(
        "Nearest to the limit",
        f"The fullest pool of each run, for the {ROWS} fullest runs, with the latest finding for that pool.",
        ["run", "rank", "pool", share, *BLAME],
        sort_by=share.title,
    ).override_by_name("run", settings(link_to_run()))


def first_to_run_out() -> Panel:
    time_left = Column("time left", "s", worst_of_each_run("bottomk", TIME_LEFT), TIME_LEFT_COLORS)
    return listing(
        "First to run out",
        f"The growing pool with the least time left in each run, for the first {ROWS} runs. Empty when none grows.",
        ["run", "rank", "pool", time_left, *BLAME],
        sort_by=time_left.title,
        descending=False,
    ).override_by_name("run", settings(link_to_run()))


def fullest_runs(kind: str, pools: str) -> Panel:
    scope = f"{TARGETS}, {pools}"
    # A plain topk chooses afresh at each step, and so draws any number of broken lines.
    used, limit = (
        f"max_over_time({series(n, scope)}[$__range] @ end())" for n in ("pool_used_bytes", "pool_limit_bytes")
    )
    was_live = f"changes({processes(TARGETS)}[$__range] @ end()) > 0"
    chosen = f"topk({LINES}, max by (run) ({used} / {limit} and on ({PROCESS}) {was_live}))"
    return chart(
        f"{kind} memory",
        f"Each run's fullest rank as a share of its limit, for the {LINES} runs that came nearest in the time range.",
        "percentunit",
        [("{{run}}", f"max by (run) {now(share_of_limit(scope))}\nand on (run) {chosen}")],
    ).axis_soft_max(1)


def deaths() -> Panel:
    died = f"max_over_time({series('died_info', TARGETS)}[$__range])"
    last_seen = f"1000 * max_over_time({processes(TARGETS)}[$__range]) * on ({PROCESS}) group_left (reason) {died}"
    when = Column("last sample", "dateTimeAsIso", f"topk({ROWS}, max by (run, rank, instance, reason) ({last_seen}))")
    return listing(
        "Latest deaths",
        "Processes that ended without stopping the agent. A cancelled job has the reason unknown.",
        ["run", "rank", "instance", "reason", when],
        sort_by=when.title,
    ).override_by_name("run", settings(link_to_run()))


def build() -> Document:
    board = new_dashboard("torchmem-fleet", "PyTorch memory: fleet", "Which runs are nearest to their limit, and why.")
    history = [fullest_runs("Device", 'pool!="host"'), fullest_runs("Host", 'pool="host"'), deaths()]
    return finish(board, {"Now": [*totals(), nearest_to_limit(), first_to_run_out()], "Over time": history})
