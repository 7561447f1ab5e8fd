"""Finds an incident on disk, and checks its incident.json against the data model."""

import contextlib
import functools
import json
import os
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ..exporters.model import INCIDENT_FORMAT, Incident
from .limits import Unreadable

INCIDENT_FILE, SNAPSHOT_FILE, REPORT_FILE = "incident.json", "snapshot.json.gz", "report.html"
# A snapshot from another tool does not say which process took it.
UNKNOWN_PROCESS = {"rank": "", "pid": 0, "hostname": ""}

_SEARCH_DEPTH = 3  # From the job's folder: torchmem/<run>/<incident>.
_MAX_FOLDERS_SEARCHED = 20_000
_MAX_BYTES_FOR_TIME = 16 * 2**20
_LARGEST_NUMBER = 2**64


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
    _check(incident, Incident, "")
    return cast(Incident, incident)


_fields = functools.cache(typing.get_type_hints)


def _check(value: Any, expected: Any, path: str) -> None:
    """Unknown keys pass, so that a later release can add some without a new format."""
    container, inner = typing.get_origin(expected), typing.get_args(expected)
    if container in (types.UnionType, typing.Union):
        if value is not None:
            _check(value, inner[0], path)
    elif typing.is_typeddict(expected):
        _check_record(value, expected, path)
    elif container in (list, dict):
        _expect(isinstance(value, container), path, f"a {container.__name__}")
        for key, item in enumerate(value) if container is list else value.items():
            _check(item, inner[-1], f"{path}[{key!r:.40}]")
    elif expected in (int, float):
        _expect(type(value) in (int, float) and abs(value) < _LARGEST_NUMBER, path, "a number in range")
    else:
        _expect(isinstance(value, expected), path, "text" if expected is str else f"a {expected.__name__}")


def _check_record(value: Any, record: Any, path: str) -> None:
    _expect(isinstance(value, dict), path, "a dict")
    for key, expected in _fields(record).items():
        inside = f"{path}.{key}" if path else key
        if key in value:
            _check(value[key], expected, inside)
        else:
            _expect(key not in record.__required_keys__, inside, "there")


def _expect(holds: bool, path: str, what: str) -> None:
    if not holds:
        raise Unreadable(f"is a damaged incident: `{path}` is not {what}")
