"""Of the holders that grow, those that could be the leak, and how much of the growth each accounts for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..findings.claims import Claim, Standing, finding
from ..findings.evidence import Evidence, Search, Trend
from ..findings.holders import HolderStats, largest
from ..findings.of_holders import held_finding
from ..model import Growth
from ..model.census import ANY_TENSOR, AT_EXIT, FEW_ITEMS, OBJECTS, UNREACHED, Census, Entry, Kind
from ..model.units import counted, size

# A holder that accounts for this share of the growth is the leak: the rest is the waste that a leak leaves around it.
FAIR_SHARE = 0.3
CLASSES_NAMED = 2
_MANY_TENSORS = 100
_SPECIAL_PARTS = {"shared": "shared_memory", "pinned": "tensors"}  # How a census books the holders of each.
# Every library leads to the loggers, and a walk of them all would meet those in haste, through the first.
_USUAL_KEEPERS = ("logging", UNREACHED)
_MOST_LEADS = 20  # More libraries than these grow at once only while the job imports or compiles.
_CLOSE_MAPPINGS = {
    "multiprocessing.shared_memory.SharedMemory": "calling close() on each that is read, and unlink() just once.",
    "mmap.mmap": "calling close() on each once it is read.",
}
TENSOR, _STORAGE = "torch.Tensor", "torch.storage.UntypedStorage"


class Suspect(NamedTuple):
    held: HolderStats
    bytes: float  # Of the pool's growth.


def least_for_a_leak(growth: Growth) -> float:
    """What holds a leak must hold a fair part of all that has leaked; a list that fills for an epoch does not."""
    return min(growth["bytes"] / 10, 60 * growth["bytes_per_second"])


def could_hold(scope: Entry, pool: str, growth: Growth) -> bool:
    tensors = scope.tallies.get(ANY_TENSOR)
    return scope.bytes_in(pool) >= least_for_a_leak(growth) or bool(tensors and tensors.count >= _MANY_TENSORS)


def suspects(trend: Trend, pool: str) -> list[Suspect]:
    """Largest first."""
    rate, risen = trend.growth["bytes_per_second"], trend.growth["bytes"]
    found = [
        Suspect(held, min(risen * held.per_second / rate, 4 * held.tally.bytes, risen))
        for held in trend.holders
        if held.kind.pool == pool and held.tally.bytes >= least_for_a_leak(trend.growth)
    ]
    # Where a container was sampled, the items that were passed over seem to be nobody's.
    reached = sum(count for held, count in found if not held.is_unreached)
    found = [suspect for suspect in found if not suspect.held.is_unreached or reached < suspect.bytes / 2]
    # One large item in a sample stands for more and more as its container lengthens.
    if sum(count for held, count in found if not held.is_estimate) >= (1 - FAIR_SHARE) * risen:
        found = [suspect for suspect in found if suspect.held.least_bytes >= FAIR_SHARE * suspect.held.tally.bytes]
    # The locals of a call that only a later look came upon seem to have grown from nothing, and so fastest of all.
    lasting = max((count for held, count in found if not held.is_new and not held.is_unreached), default=0)
    if lasting >= FAIR_SHARE * risen:
        found = [Suspect(held, min(count, lasting) if held.is_new else count) for held, count in found]
    return sorted(found, key=lambda suspect: (-suspect.bytes, suspect.held.is_new, -suspect.held.per_second))


def was_only_made(trend: Trend, pool: str) -> bool:
    """Whether the first suspect came into being between the looks, as a model does. They cannot tell if it grows."""
    return any(held.is_new and not held.is_unreached for held, _ in suspects(trend, pool)[:1])


def growing_graph(trend: Trend) -> HolderStats | None:
    """Older releases of torch do not show what a graph saved, so there it is seen by its nodes alone."""
    graphs = (held for held in trend.holders if held.kind.cause == "autograd_graph")
    return next((held for held in graphs if not is_bare_tensor(held)), None)


def gaining_graphs(trend: Trend, pool: str) -> HolderStats | None:
    """A container that gains tensors with graphs, where the sample that was sized did not show those to grow."""
    kind = Kind(pool, "autograd_graph")
    for held in growing_counts(trend):
        tally = held.entries[-1].tallies.get(kind) if held.entries and not held.is_unreached else None
        if tally and tally.count >= held.tally.count / 2:
            return held._replace(kind=kind, tally=tally)
    return None


def growing_counts(trend: Trend) -> list[HolderStats]:
    """Containers that gain tensors, whatever those hold; fastest first."""
    return [held for held in trend.holders if held.kind == ANY_TENSOR]


def gaining_objects(trend: Trend, is_wanted: Callable[[str], bool]) -> tuple[HolderStats, str] | None:
    """A container that gains objects of a wanted class, and that class."""
    for held in trend.holders:
        items = held.entries[-1].below.values() if held.kind == OBJECTS and held.entries and held.length else ()
        if name := next((name for item in items for name in item.all_classes() if is_wanted(name)), None):
            return held, name
    return None


def standing_of(held: HolderStats, named: Iterable[Suspect], otherwise: Standing) -> Standing:
    """An optimizer's state only follows the parameters that grow."""
    follows = held.is_optimizers and any(one.held.is_parameters and not one.held.is_optimizers for one in named)
    return Standing.ASIDE if follows else otherwise


def unread_holder(trend: Trend) -> HolderStats | None:
    """Where tensors could not be read, the container that gains them fastest."""
    is_partial = any(census.unread_tensors for census in trend.censuses)
    return next(iter(growing_counts(trend)), None) if is_partial else None


def multiplying_unreached(trend: Trend) -> dict[str, float]:
    """The classes that gain instances, without the tensors that the job's variables gain."""
    classes, loose = dict(trend.multiplying), [census.tensor_objects for census in trend.censuses]
    every = classes.pop(TENSOR, 0)
    if every:
        classes.pop(_STORAGE, None)  # torch keeps the one that a census makes of each tensor that it reads.
    if every and len(loose) > 1 and all(a < b for a, b in pairwise(loose)):
        rate = (loose[-1] - loose[0]) / (trend.censuses[-1].clock - trend.censuses[0].clock)
        classes |= {TENSOR: rate} if rate >= FAIR_SHARE * every else {}  # Less is within the error of a sample.
    return classes


def may_be_newcomers(held: HolderStats, trend: Trend) -> bool:
    """What a full buffer took in after a census had passed it seems to be nobody's, though its class gains nothing."""
    name = held.path[0].removeprefix(UNREACHED)
    gaining = {each.rpartition(".")[2] for each in multiplying_unreached(trend)}
    return held.is_unreached and not name.endswith("()") and name not in gaining


def leads(trend: Trend) -> list[str]:
    """The libraries whose containers grow, or whose own objects multiply; and whether to look for garbage."""
    classes = multiplying_unreached(trend)
    modules = [name.rpartition(".")[0] for name in classes if name != TENSOR]
    return [*trend.growing_libraries[:_MOST_LEADS], *modules[:_MOST_LEADS], *(_USUAL_KEEPERS if classes else ())]


def with_multiplying(
    holders: Sequence[HolderStats], census: Census, multiplying: Mapping[str, float]
) -> list[HolderStats]:
    """Objects that no variable leads to grow by their count, which is exact.

    Their bytes are not: where they refer to each other, each census gives those to whichever class it meets first.
    """
    rates = {name.rpartition(".")[2]: rate for name, rate in reversed(list(multiplying.items())) if name != TENSOR}
    scopes = {
        name: rate / scope.length
        for name, scope in census.root.below.items()
        if name.startswith((UNREACHED, AT_EXIT))
        and scope.length > FEW_ITEMS
        and (rate := rates.get(name.removeprefix(UNREACHED).removeprefix(AT_EXIT)))
    }
    counted = [
        held._replace(per_second=(held.tally.bytes if held.kind.pool else held.tally.count) * share)
        for held in (largest(census) if scopes else ())
        if (share := scopes.get(held.path[0]))
    ]
    return sorted([*counted, *(held for held in holders if held.path[0] not in scopes)], key=lambda h: -h.per_second)


def is_doubtful(held: HolderStats, trend: Trend) -> bool:
    """What no variable seems to lead to may yet be a library's, and a size from a few items of a sample be far off."""
    if not held.length and held.tally.sampled_bytes > 0 and held.is_estimate and trend.search < Search.LEADS:
        return True
    return held.is_unreached and trend.search < Search.ALL and not trend.censuses[-1].collector_is_idle


def is_still_unreached(trend: Trend, pool: str, libraries: Iterable[float]) -> bool:
    """Whether the leak seemed to be nobody's, and no library has so many bytes that it could be the holder."""
    found = suspects(trend, pool)
    return bool(found) and found[0].held.is_unreached and max(libraries, default=0) < found[0].held.tally.bytes / 4


def is_bare_tensor(held: HolderStats) -> bool:
    """Tensors or closures that nothing in Python refers to, which says only that C++ holds them."""
    return held.is_unreached and (held.name.startswith(("Tensor", "Parameter")) or "()" in held.path[0])


def special_holder(evidence: Evidence, part: str) -> HolderStats | None:
    risen = evidence.part(part)
    found = suspects(evidence.trend, "host") if evidence.trend and evidence.is_notable(risen) else []
    return next((held for held, count in found if held.kind.cause == _SPECIAL_PARTS[part] and count >= risen / 5), None)


def private_suspects(evidence: Evidence) -> list[Suspect]:
    """Those whose memory is neither shared nor pinned."""
    special = [special_holder(evidence, part) for part in _SPECIAL_PARTS]
    found = suspects(evidence.trend, "host") if evidence.trend else []
    return [suspect for suspect in found if not any(suspect.held is held for held in special)]


def special_growth(evidence: Evidence, part: str, cause: str, summary: str, advice: str) -> Iterator[Claim]:
    """For the host's shared or pinned part."""
    if not evidence.trend or not evidence.is_notable(risen := evidence.part(part)):
        return
    sized = special_holder(evidence, part)
    mappings = gaining_objects(evidence.trend, _CLOSE_MAPPINGS.__contains__) if part == "shared" and not sized else None
    if mappings:
        held, name = mappings
        summary = f"{counted(held.length, f'{name} object')}; {summary} grew by {size(risen)}"
        found = held_finding(held, evidence, cause) | {"summary": summary, "bytes": round(risen)}
        yield Claim(found | {"advice": _CLOSE_MAPPINGS[name]}, risen)
    elif holder := sized or unread_holder(evidence.trend):
        found = held_finding(holder, evidence, cause)
        found["bytes"] = found["bytes"] or round(risen)
        yield Claim(found, risen, Standing.DECISIVE if sized else Standing.ORDINARY)
    else:
        yield Claim(finding(cause, risen, f"{summary} grew by {size(risen)}", advice), risen, lacks_holder=True)
