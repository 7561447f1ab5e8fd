"""Pieces of PromQL that the alerts and the dashboards share. A `scope` is a list of label matchers, as text."""

import textwrap

from grafana.thresholds import HOUR, MINUTE, STALE_AFTER

PROCESS = "job, instance, run, rank, pid"
POOL = f"{PROCESS}, pool"
FINDING = "cause, holder, site"


def duration(seconds: int) -> str:
    for unit, size in (("h", HOUR), ("m", MINUTE)):
        if seconds and seconds % size == 0:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def series(name: str, *scopes: str) -> str:
    matchers = ", ".join(scope for scope in scopes if scope)
    return f"torchmem_{name}{{{matchers}}}" if matchers else f"torchmem_{name}"


def over(function: str, selector: str, seconds: int) -> str:
    return f"{function}({selector}[{duration(seconds)}])"


def block(expression: str) -> str:
    return f"(\n{textwrap.indent(expression, '  ')}\n)"


def sample_age(scope: str = "") -> str:
    return f"time() - {series('sample_timestamp_seconds', scope)}"


def live(expression: str, scope: str = "") -> str:
    """Drops what a killed job left behind in a textfile or a Pushgateway."""
    return f"{expression}\nand on ({PROCESS}) {sample_age(scope)} < {STALE_AFTER}"


def share_of_limit(scope: str = "") -> str:
    return f"{series('pool_used_bytes', scope)} / {series('pool_limit_bytes', scope)}"


def annotated(expression: str, findings: str, otherwise: str, key: str) -> str:
    """Adds the labels of the highest of `findings`. `otherwise` stands in for a missing one, so no row is lost."""
    # A store without staleness markers shows a replaced finding beside the new one; topk keeps the join valid.
    candidates = block(f"{findings}\nor on ({key}) {otherwise}")
    return f"{block(expression)}\n+ on ({key}) group_left ({FINDING}) 0 * topk by ({key}) (1, {candidates})"


def with_finding(expression: str, scope: str = "") -> str:
    """Adds each pool's latest cause, holder and site, where it has them."""
    newest_highest = f"timestamp({series('finding_info', scope)})"
    return annotated(expression, newest_highest, series("pool_own_bytes", scope), POOL)
