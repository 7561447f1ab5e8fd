"""From evidence to the findings of an incident, for live jobs and stored files alike.

Findings are ranked by one rule: by their standing, and within a standing by the bytes for which they answer.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..model import Finding, Holder, Pool
from ..model.census import ANY_TENSOR, Census
from ..model.peak import Peak, of_a_leaking_job
from ..model.units import size
from . import device_full, device_growth, heap, host, private_pools
from .circumstances import add_circumstances
from .claims import Cause, Claim, finding
from .evidence import Evidence
from .held import as_holder
from .holders import largest
from .known_leak import known_leak

CAUSES: list[Cause] = [
    known_leak,
    device_full.request_too_large,
    device_full.step_too_large,
    device_full.kept_predictions,
    device_full.live_tensors,
    device_full.past_peak,
    device_full.fragmentation,
    device_full.outside_allocator,
    device_full.neighbours,
    device_growth.growing_tensors,
    device_growth.growing_cache,
    private_pools.private_pools,
    host.large_holders,
    host.growing_holders,
    host.shared_memory,
    host.pinned_memory,
    host.child_processes,
    host.neighbours,
    heap.in_use,
    heap.outside_malloc,
    heap.fragmentation,
]

_MAX_HOLDERS = 20
_SIZES_MAY_BE_OVER = 1.1
_SMALLEST_HOLDER = 2**16
_COMPARE = "`torchmem diff` of two snapshots, which shows what grew between them. The report lists the largest holders."


class Diagnosis(NamedTuple):
    findings: list[Finding]  # Most important first.
    holders: list[Holder]
    unexplained_bytes: int
    is_settled: bool  # False where a deeper census could still find a holder.
    peak: Peak | None  # The step's account, with only the remedies that agree with the first finding.


def diagnose(evidence: Evidence) -> Diagnosis:
    claims = [claim for cause in CAUSES for claim in cause(evidence)] or [_nothing_explains(evidence)]
    claims.sort(key=lambda claim: (claim.standing, -claim.weight))
    explained = sum(claim.weight for claim in claims if claim.explains_own_use)
    claims = list(_within_the_pool(_each_holder_once(claims), evidence.pool["own"]))
    if evidence.trend:
        add_circumstances(claims[0], evidence, evidence.trend)
    return Diagnosis(
        [claim.finding for claim in claims],
        _top_holders(evidence.census, {**evidence.pools, evidence.name: evidence.pool}),
        max(round(evidence.total - explained), 0),
        not (claims[0].lacks_holder or any(_is_more_unknown(claim, claims[0]) for claim in claims)),
        _peak_beside(claims[0].finding, evidence),
    )


def _peak_beside(first: Finding, evidence: Evidence) -> Peak | None:
    is_known_leak = evidence.leak is not None and first["holder"] == evidence.leak["holder"]
    is_leak = first["cause"] != "step_too_large" and (is_known_leak or device_full.has_filled_up(evidence))
    return of_a_leaking_job(evidence.peak) if evidence.peak and evidence.failure and is_leak else evidence.peak


def _is_more_unknown(claim: Claim, first: Claim) -> bool:
    """One holder is known, and a larger leak beside it is not."""
    return claim.finding["cause"] == "unknown" and claim.lacks_holder and claim.weight > first.weight


def _each_holder_once(claims: list[Claim]) -> list[Claim]:
    """A graph answers both for its nodes and for the waste around them."""
    firsts: dict[object, Claim] = {}
    for claim in claims:
        found = claim.finding
        firsts.setdefault((found["holder"], found["cause"]) if found["holder"] else id(claim), claim)
    return list(firsts.values())


def _within_the_pool(claims: list[Claim], own: int) -> Iterator[Claim]:
    """A census is of another moment than the pool's figures. The lesser holders go where all cannot be true at once."""
    named = 0
    for claim in claims:
        count = (claim.finding["bytes"] or 0) if claim.finding["holder"] else 0
        if not (count and named) or named + count <= _SIZES_MAY_BE_OVER * own:
            named += count
            yield claim


def _nothing_explains(evidence: Evidence) -> Claim:
    total = size(evidence.total)
    if evidence.trend:
        summary = f"{total} more, which nothing seen explains"
        advice = "native=True, with which memray finds the allocating line." if evidence.is_host else _COMPARE
    elif evidence.census:
        summary, advice = f"no variable was seen to hold much of the {total} in use", _COMPARE
    else:
        summary = f"{total} is in use, and the job's variables were not looked at"
        advice = "a lower threshold or an earlier snapshot(), which leaves room to look. The notes say what stopped it."
    return Claim(finding("unknown", evidence.total, summary, advice), 0, explains_own_use=False, lacks_holder=True)


def _top_holders(census: Census | None, pools: Mapping[str, Pool]) -> list[Holder]:
    holders = [held for held in largest(census) if held.kind != ANY_TENSOR] if census else []
    return [
        as_holder(held, pools.get(held.kind.pool))
        for held in holders[:_MAX_HOLDERS]
        if held.tally.bytes >= _SMALLEST_HOLDER
    ]
