"""Finds an incident on disk, and checks its incident.json against the data model."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ..exporters.model import INCIDENT_FORMAT, Incident
from ..exporters.shapes import conforms, fault_in
from .limits import Unreadable

INCIDENT_FILE, SNAPSHOT_FILE, REPORT_FILE = "incident.json", "snapshot.json.gz", "report.html"
# A snapshot from another tool does not say which process took it.
UNKNOWN_PROCESS = {"rank": "", "pid": 0, "hostname": ""}

_SEARCH_DEPTH = 3  # From the job's folder: torchmem/<run>/<incident>.
_MAX_FOLDERS_SEARCHED = 20_000
_MAX_BYTES_FOR_TIME = 16 * 2**20


def incidents_under(folder: Path) -> list[Path]:
    """The folders of incidents, oldest first."""
    found, level = [], [folder]
    for _ in range(_SEARCH_DEPTH):
        level = [child for parent in level for child in _subfolders(parent)][:_MAX_FOLDERS_SEARCHED]
        found += [child for child in level if os.path.isfile(child / INCIDENT_FILE)]
    return sorted(found, key=lambda incident: (_time_of(incident), incident.name))


def _subfolders(parent: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        yield from (Path(entry.path) for entry in entries if not entry.name.startswith(".") and entry.is_dir())


def _time_of(folder: Path) -> float:
    """Copying changes a file's own time, so the time inside it counts. A damaged incident comes first."""
    try:
        with (folder / INCIDENT_FILE).open("rb") as file:
            return float(json.loads(file.read(_MAX_BYTES_FOR_TIME))["time"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError, OverflowError):
        return 0.0


def is_incident(data: Any) -> bool:
    return isinstance(data, dict) and "format" in data and "segments" not in data


def checked_incident(data: Any) -> Incident:
    if not is_incident(data) or type(data["format"]) is not int:
        raise Unreadable("is not a torchmem incident: it has no `format` number")
    if data["format"] > INCIDENT_FORMAT:
        raise Unreadable(f"has format {data['format']}, newer than this torchmem reads ({INCIDENT_FORMAT}); upgrade it")
    incident = {**data, **{key: blank for key, blank in UNKNOWN_PROCESS.items() if key not in data}}
    if not conforms(incident, Incident):
        raise Unreadable(f"is a damaged incident: {fault_in(incident, Incident)}")
    return cast(Incident, incident)
