"""A pool is full or has run out, and an earlier incident has named what grows in it."""

from collections.abc import Iterator

from ..model.units import size
from .claims import Claim, Standing
from .evidence import Evidence
from .held import held_finding
from .holders import largest


def known_leak(evidence: Evidence) -> Iterator[Claim]:
    """One census shows what is large, but not that it grows, and may miss what three have found."""
    if (leak := evidence.leak) is None:
        return
    seen = largest(evidence.census) if evidence.census else []
    held = next((held for held in seen if held.name == leak["holder"] and held.kind.pool == evidence.name), None)
    found, unseen = leak.copy(), 0.0
    if held and held.kind.cause == leak["cause"]:
        found = held_finding(held, evidence)
        found["kept_at"], found["site"] = found["kept_at"] or leak["kept_at"], found["site"] or leak["site"]
        found["advice"] = leak["advice"]
    else:
        found["summary"] += ", when its growth was reported"
        is_gone = evidence.census and evidence.census.is_complete and all(each.name != leak["holder"] for each in seen)
        if not is_gone and evidence.is_notable(unseen := evidence.leaked_since_report):
            found["summary"] += f"; at that rate it has gained about {size(unseen)} since"
    count = found["bytes"] or 0
    if evidence.is_notable(count + unseen) and count <= evidence.pool["own"]:
        yield Claim(found, count, Standing.DECISIVE, explains_own_use=held is None)
