"""The files of an incident, cut down to fit."""

import json

from ..exporters import snapshot as snapshot_file
from ..exporters.html import render
from ..exporters.model import Incident
from ..exporters.pacing import breathe
from ..guard import contained, drop, no_fork
from .allocator_snapshot import Snapshot

_LARGEST_SNAPSHOT = 32 * 2**20
_BYTES_A_POOL_SAMPLE = 250


def _json(incident: Incident) -> bytes:
    """A sample at a time, since one call for all would keep the GIL."""
    head = json.dumps({key: value for key, value in incident.items() if key != "samples"}, indent=1)
    lines = []
    for point in incident["samples"]:
        breathe()
        lines.append(json.dumps(point, separators=(",", ":")))
    samples = ",\n  ".join(lines)
    return f'{head[:-2]},\n "samples": [\n  {samples}\n ]\n}}\n'.encode()


def files_of(incident: Incident, snapshot: Snapshot | None, max_disk: int) -> dict[str, bytes]:
    files = {}
    most = max(max_disk // 8 // (_BYTES_A_POOL_SAMPLE * max(len(incident["pools"]), 1)), 2)
    if (stride := -(-len(incident["samples"]) // most)) > 1:
        incident["samples"] = incident["samples"][::-stride][::-1]
        incident["notes"].append("The samples were thinned to fit max_disk.")
    with contained("encoding the snapshot"):
        if snapshot is not None:
            content, dropped = snapshot_file.encode(snapshot, min(max_disk // 4, _LARGEST_SNAPSHOT))
            if content is None:
                incident["notes"].append("The allocator's snapshot was too large for max_disk, and is left out.")
            else:
                files["snapshot.json.gz"] = content
            if content and dropped:
                incident["notes"].append(f"The snapshot lost its {dropped:,} oldest events to fit max_disk.")
            if dropped:
                drop("events", dropped)
    with contained("rendering the report"):
        with no_fork():  # The first time, it imports jinja2.
            page = render(incident, snapshot)
        files["report.html"] = page.encode(errors="replace")
    return files | {"incident.json": _json(incident)}
