"""Growth that deserves no incident: a bound that will fit, a heap that settles, the host's side of a device's leak."""

import math
from collections.abc import Mapping

from ..findings.evidence import Evidence
from ..findings.holders import HolderStats, largest
from ..model import Growth, Pool
from ..model.quantities import Threshold
from .diagnosis import Diagnosis
from .suspects import FAIR_SHARE, is_bare_tensor, least_for_a_leak, suspects

_MARGIN = 1.15  # A holder's size may be 10% off, and malloc adds a little.
_MORE_BEFORE_NEXT_LOOK = 2  # Times the growth so far. A leak that begins meanwhile is not hidden for longer.


def could_be_bounded(evidence: Evidence) -> bool:
    """From one census: whether anything with a bound is large enough to be what grows."""
    if not evidence.trend or not evidence.census:
        return False
    least = least_for_a_leak(evidence.trend.growth)
    return any(
        held.max_length and held.kind.pool == evidence.name and held.tally.bytes >= least
        for held in largest(evidence.census)
    )


def _room(evidence: Evidence) -> float:
    """How much more the pool can take before its threshold, or else its limit."""
    pool, threshold = evidence.pool, evidence.threshold or Threshold(1, is_share=True)
    limit, peak = pool.get("limit", math.inf), pool.get("peak", pool["used"])
    return limit * threshold.amount - peak if threshold.is_share else min(threshold.amount - pool["own"], limit - peak)


def _alike_children(evidence: Evidence) -> tuple[Evidence, int] | None:
    """The evidence on one of them, and how many there are, where they are most of the growth."""
    family = evidence.trend.family if evidence.trend else None
    if not family or not family.inside or evidence.part("children") < (1 - FAIR_SHARE) * evidence.total:
        return None
    return Evidence.of_a_child(family.inside, evidence.pool["own"]), len(family.growing)


def filling(evidence: Evidence) -> list[HolderStats]:
    """The holders that grow towards a bound, if they explain the growth. One in a child stands for each child's."""
    if children := _alike_children(evidence):
        return filling(children[0]) * children[1]
    found = suspects(evidence.trend, evidence.name) if evidence.trend else []
    bounded = [suspect for suspect in found if suspect.held.bytes_when_full]
    is_explained = sum(count for _, count in bounded) >= (1 - FAIR_SHARE) * evidence.total
    return [held for held, _ in bounded] if is_explained else []


def level_when_full(evidence: Evidence) -> int | None:
    """Own use once the holders that grow have reached their bounds, if they all have one and that will fit."""
    holders = filling(evidence)
    more = sum(_MARGIN * held.bytes_when_full - held.tally.bytes for held in holders)
    return round(evidence.pool["own"] + more) if holders and more < _room(evidence) else None


def level_if_just_filled(evidence: Evidence) -> int | None:
    """Own use at which to look again, where what grew may be a buffer that was full by the time of the looks."""
    if not evidence.trend or not evidence.census:
        return None
    holders = [held for held in largest(evidence.census) if held.kind.pool == evidence.name]
    full = sum(held.tally.bytes for held in holders if 0 < held.bytes_when_full <= held.tally.bytes)
    unbounded = sum(count for held, count in suspects(evidence.trend, evidence.name) if not held.bytes_when_full)
    more = (_MARGIN - 1) * evidence.total
    # With a fair share it would be named as the leak. The rest may be malloc's holes, and the job's warm-up.
    is_likely = unbounded < FAIR_SHARE * evidence.total <= full
    return round(evidence.pool["own"] + more) if is_likely and more < _room(evidence) else None


def level_while_heap_settles(evidence: Evidence, diagnosis: Diagnosis) -> int | None:
    """Own use at which to look again, where only malloc's free space grows and nothing that grows pins it.

    Allocations of many sizes leave holes until there are enough to serve them all. That is taken for a leak only when
    the heap is half empty, or when there is little room for it to become so.
    """
    found, trend, pool = diagnosis.findings[0], evidence.trend, evidence.pool
    if not trend or found["cause"] != "heap_fragmentation" or any(each["holder"] for each in diagnosis.findings):
        return None
    heap = trend.heaps[-1]
    until_half_empty = 2 * heap.in_use - heap.total
    if not 0 < until_half_empty < _room(evidence) / 2:
        return None
    return pool["own"] + min(until_half_empty, _MORE_BEFORE_NEXT_LOOK * trend.growth["bytes"])


def is_echo_of_a_device(evidence: Evidence, diagnosis: Diagnosis, growths: Mapping[str, Growth]) -> bool:
    """Each tensor and each node of a graph on a device takes some of the host's memory too."""
    if not evidence.is_host or not evidence.trend:
        return False
    own, holder = evidence.trend.growth, diagnosis.findings[0]["holder"]
    # By its own growth alone: what the neighbours add is not this job's leak.
    seconds_left = _seconds_left(evidence.pool, own["bytes_per_second"])
    devices = {name: growth for name, growth in growths.items() if name != "host"}
    sooner = {name: each for name, each in devices.items() if each.get("seconds_to_limit", math.inf) < seconds_left}
    # Older releases of torch do not show what a graph saved, so there it seems to hold nothing on the device.
    is_bare_graph = diagnosis.findings[0]["cause"] == "autograd_graph" and not any(
        held.kind.cause == "autograd_graph" and held.kind.pool != "host" for held in evidence.trend.holders
    )
    # Tensors that nothing in Python refers to are what a device's leak looks like when torch's C++ holds it.
    is_nobodys = any(held.name == holder and is_bare_tensor(held) for held in evidence.trend.holders)
    if holder is None or is_bare_graph or is_nobodys:
        # A cache that grows fills no device, but it is still the better answer than a look that was never taken.
        likely = devices if evidence.trend.was_interrupted else sooner
        if any(own["bytes_per_second"] < growth["bytes_per_second"] for growth in likely.values()):
            return True
    # Holders that are joined under one name on the host may each have their own on the device.
    paths = {one.path for held in evidence.trend.holders if held.name == holder for one in (held, *held.members)}
    # The device's own growth may be confirmed only a little later.
    return any(
        held.kind.pool in sooner or _seconds_left(evidence.pools[held.kind.pool], held.per_second) < seconds_left
        for held in evidence.trend.holders
        if held.name == holder or held.path in paths
        if held.kind.pool != "host" and held.kind.pool in evidence.pools and held.per_second
    )


def _seconds_left(pool: Pool, rate: float) -> float:
    return (pool.get("limit", math.inf) - pool["used"]) / rate
