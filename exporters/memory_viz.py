"""A snapshot as the pickle that torch.cuda._memory_viz and pytorch.org/memory_viz read."""

import pickle
from collections.abc import Mapping
from typing import Any

_PROTOCOL = 4  # The web viewer rejects 5.
_EVENT_DEFAULTS: dict[str, dict[str, Any]] = {"oom": {"device_free": 0}, "annotate": {"user_metadata": ""}}


def to_pickle(snapshot: Mapping[str, Any]) -> bytes:
    """Adds what the viewers look up without a check: a trace for each device, and a few keys of events."""
    traces = [[_complete(event) for event in trace] for trace in snapshot.get("device_traces") or []]
    devices = max((segment["device"] + 1 for segment in snapshot["segments"]), default=0)
    traces += [[] for _ in range(devices - len(traces))]
    return pickle.dumps({**snapshot, "device_traces": traces}, protocol=_PROTOCOL)


def _complete(event: dict[str, Any]) -> dict[str, Any]:
    if "stream" in event and event["action"] not in _EVENT_DEFAULTS:
        return event
    return {"stream": 0, **_EVENT_DEFAULTS.get(event["action"], {}), **event}
