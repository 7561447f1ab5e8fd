"""Holes in malloc's heap."""

from collections.abc import Iterator

from ...findings.claims import About, Claim, finding
from ...findings.evidence import NOTABLE_SHARE, Evidence
from ...findings.holders import HolderStats
from ...findings.of_holders import held_finding
from ...model.units import size
from ..heap import heap_growth, if_large, left_by_holders
from ..suspects import growing_counts, growing_graph, may_be_newcomers, private_suspects

ABOUT = [
    About(
        "heap_fragmentation",
        "The memory that malloc holds and nobody uses grows. Small results that pin it are named.",
        "Keep `.item()` of small results, set `MALLOC_MMAP_THRESHOLD_`, or preload jemalloc.",
    ),
]


def _is_near_its_bound(held: HolderStats) -> bool:
    """It will never pin twice as many places as now, so it does not tell a leak from a heap that settles."""
    containers = [entry for entry in held.entries if entry.length]
    return any(entry.max_length and entry.length > entry.max_length / 2 for entry in containers[-1:])


def claims(evidence: Evidence) -> Iterator[Claim]:
    trend = evidence.trend
    if not trend or not (count := if_large(evidence, min(heap_growth(evidence).idle, left_by_holders(evidence)))):
        return
    summary = f"memory that malloc holds and nobody uses grew by {size(count)}"
    advice = "calling malloc_trim(0) now and then, or jemalloc or tcmalloc."
    if "MALLOC_MMAP_THRESHOLD_" not in evidence.facts.variables_set:
        advice = f"MALLOC_MMAP_THRESHOLD_=65536, {advice}"
    suspects = private_suspects(evidence)
    gaining = [*growing_counts(trend), *(suspect.held for suspect in suspects)]
    pinning = [held for held in gaining if not may_be_newcomers(held, trend) and not _is_near_its_bound(held)]
    is_named = any(suspect.bytes >= NOTABLE_SHARE * evidence.part("anonymous") for suspect in suspects)
    if not is_named and (graph := growing_graph(trend)):
        found = held_finding(graph, evidence)
        found["summary"] += f"; its nodes break up the heap, and {summary}"
        yield Claim(found, count)
    elif not is_named and pinning:
        found = held_finding(pinning[0], evidence) | {"cause": "heap_fragmentation", "bytes": round(count)}
        found["summary"] = f"small, lasting allocations break up the heap; {summary}"
        found["advice"] = f"keeping numbers (.item()) or one preallocated tensor there; or {advice}"
        yield Claim(found, count)
    else:
        yield Claim(finding("heap_fragmentation", count, summary, advice), count, lacks_holder=True)
