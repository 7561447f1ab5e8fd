"""Checks plain data from outside, and brings it into the shape that today's torch gives a snapshot."""

from typing import Any

from .limits import Limits, Unreadable, too_large

_MAX_DEVICES = 1024
_MAX_DEPTH = 2000
_MAX_FRAMES_IN_DISTINCT_STACKS = 10_000_000
_MAX_NAME = 1000
_TOO_LARGE = 2**64
_ROWS_BETWEEN_CHECKS = 10_000

_SIZES = frozenset({"size", "total_size", "requested_size", "allocated_size", "active_size", "device_free"})
_NUMBERS = _SIZES | {"address", "addr", "stream", "time_us", "device", "line"}
_TEXTS = frozenset({"action", "state", "filename", "name"})
_PAIRS = frozenset({"segment_pool_id", "pool_id"})
_SCALARS = frozenset({str, int, float, bool})
_NEEDED_BY_ACTION = {
    **dict.fromkeys(("alloc", "free", "free_requested", "free_completed", "annotate"), ("addr", "size")),
    **dict.fromkeys(("segment_alloc", "segment_free", "segment_map", "segment_unmap"), ("addr", "size")),
    "oom": ("size",),
}


def checked_snapshot(data: Any, limits: Limits) -> dict[str, Any]:
    """Works in place, since a copy would double the memory. Equal frames and stacks become one object."""
    if isinstance(data, list) and all(isinstance(item, dict) and "blocks" in item for item in data[:1]):
        data = {"segments": data}  # As torch.cuda.memory_snapshot() gives it.
    if not isinstance(data, dict) or "segments" not in data:
        raise Unreadable(f"is not a memory snapshot: it holds {_described(data)}, with no `segments`")
    checker = _Checker(limits)
    segments = [checker.segment(segment) for segment in checker.rows(data["segments"], "segments")]
    traces = _listed(data.get("device_traces") or [], "device_traces")
    if len(traces) > _MAX_DEVICES:
        raise _damaged(f"it has more than {_MAX_DEVICES:,} devices")
    settings = data.get("allocator_settings")
    return {
        "segments": segments,
        "device_traces": [[checker.event(event) for event in checker.rows(trace, "a trace")] for trace in traces],
        "allocator_settings": _scalars(settings) if isinstance(settings, dict) else {},
    }


def _described(data: Any) -> str:
    if isinstance(data, dict) and data:
        return f"a dict with the keys {', '.join(key[:30] for key in list(data)[:4])}"
    return f"a value of type {type(data).__name__}"


def _damaged(cause: str) -> Unreadable:
    return Unreadable(f"is a damaged snapshot, or one of an unknown layout: {cause}")


def _scalars(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if type(value) in _SCALARS}


def _listed(value: Any, what: str) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise _damaged(f"{what} is not a list")
    return value


def _check_fields(row: Any, what: str, required: tuple[str, ...]) -> None:
    """Drops what is neither known nor a scalar, so that nothing nested or cyclic is left."""
    if type(row) is not dict:
        raise _damaged(f"{what} is not a dict")
    if len(row) > 64:
        raise _damaged(f"{what} has {len(row):,} keys")
    for key, value in row.copy().items():
        kind = type(value)
        if kind is int and 0 <= value < _TOO_LARGE and key not in _TEXTS:
            continue
        if kind is str and len(value) <= _MAX_NAME and key not in _NUMBERS:
            continue
        if (key == "frames" and value is not None) or (key in _PAIRS and _is_pair(value)):
            continue
        if key != "blocks" or key not in required:
            _mend_field(row, key, what)
    for key in required:
        if key not in row:
            raise _damaged(f"{what} has no `{key}`")


def _mend_field(row: dict[str, Any], key: str, what: str) -> None:
    value = row[key]
    if value is None:
        del row[key]
    elif key in _NUMBERS:
        if type(value) is not int or key in _SIZES or not -_TOO_LARGE < value < 0:
            raise _damaged(f"the `{key}` of {what} is not a whole number in range")
    elif type(value) is str:
        row[key] = value[:_MAX_NAME]
    elif key in _TEXTS:
        raise _damaged(f"the `{key}` of {what} is not text")
    elif type(value) not in _SCALARS:
        del row[key]


def _is_pair(value: Any) -> bool:
    return type(value) in (tuple, list) and len(value) == 2 and type(value[0]) is type(value[1]) is int


def _upgrade_old_block(block: Any) -> None:
    """Up to torch 2.0 a block kept its stack in `history`."""
    history = block.get("history") if isinstance(block, dict) else None
    if isinstance(history, list) and history and isinstance(history[0], dict) and block.get("state") != "inactive":
        block.setdefault("frames", history[0].get("frames"))
        block.setdefault("requested_size", history[0].get("real_size"))


class _Checker:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._rows = 0
        self._lists_seen: set[int] = set()
        self._stacks = _Stacks(limits)

    def rows(self, value: Any, what: str) -> list[Any] | tuple[Any, ...]:
        """A pickle can use one list many times over, and so describe far more rows than it has bytes."""
        rows = _listed(value, what)
        if rows and id(rows) in self._lists_seen:
            raise _damaged(f"{what} appears twice")
        self._lists_seen.add(id(rows))
        self._rows += len(rows)
        if self._rows > self._limits.max_rows:
            raise too_large(f"has more than {self._limits.max_rows:,} blocks and events")
        return rows

    def segment(self, segment: Any) -> Any:
        _check_fields(segment, "a segment", ("total_size", "blocks"))
        self._share_stack(segment)
        if not 0 <= segment.setdefault("device", 0) < _MAX_DEVICES:
            raise _damaged(f"a segment is on device {segment['device']}")
        start = address = segment.setdefault("address", 0)
        blocks = [self._block(block) for block in self.rows(segment["blocks"], "a segment's `blocks`")]
        for block in blocks:
            block.setdefault("address", address)
            address += block["size"]
        if (rest := start + segment["total_size"] - address) < 0:
            raise _damaged("a segment's blocks are larger than the segment")
        if rest:
            blocks.append({"address": address, "size": rest, "requested_size": 0, "state": "inactive"})
        live = sum(block["size"] for block in blocks if block["state"] == "active_allocated")
        return {"stream": 0, "allocated_size": live, **segment, "blocks": blocks}

    def _block(self, block: Any) -> Any:
        _upgrade_old_block(block)
        _check_fields(block, "a block", ("size", "state"))
        block.setdefault("requested_size", block["size"])
        self._share_stack(block)
        return block

    def event(self, event: Any) -> Any:
        _check_fields(event, "an event", ("action",))
        for key in _NEEDED_BY_ACTION.get(event["action"], ()):
            if key not in event:
                raise _damaged(f"an event `{event['action']}` has no `{key}`")
        self._share_stack(event)
        return event

    def _share_stack(self, row: dict[str, Any]) -> None:
        if "frames" in row:
            row["frames"] = self._stacks.shared(row["frames"])


class _Stacks:
    """Looks up by identity first. Objects made here are entered too, as they may reuse the id of one that was freed."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._frames: list[dict[str, Any]] = []
        self._number_by_identity: dict[int, int] = {}
        self._number_by_value: dict[tuple[str, int, str], int] = {}
        self._stack_by_identity: dict[int, list[dict[str, Any]]] = {}
        self._stack_by_value: dict[tuple[int, ...], list[dict[str, Any]]] = {}
        self._frames_in_stacks = 0

    def shared(self, frames: Any) -> list[dict[str, Any]]:
        if (stack := self._stack_by_identity.get(id(frames))) is not None:
            return stack
        innermost = _listed(frames, "`frames`")[:_MAX_DEPTH]
        try:
            numbers = tuple(map(self._number_by_identity.__getitem__, map(id, innermost)))
        except KeyError:
            numbers = tuple(map(self._number, innermost))
        if (stack := self._stack_by_value.get(numbers)) is None:
            stack = self._new_stack(numbers)
        self._stack_by_identity[id(frames)] = stack
        if len(self._stack_by_identity) % _ROWS_BETWEEN_CHECKS == 0:
            self._limits.check_memory()
        return stack

    def _new_stack(self, numbers: tuple[int, ...]) -> list[dict[str, Any]]:
        self._frames_in_stacks += len(numbers)
        if self._frames_in_stacks > _MAX_FRAMES_IN_DISTINCT_STACKS:
            raise Unreadable(f"has more than {_MAX_FRAMES_IN_DISTINCT_STACKS:,} frames in stacks that differ")
        stack = self._stack_by_value[numbers] = [self._frames[number] for number in numbers]
        self._stack_by_identity[id(stack)] = stack
        return stack

    def _number(self, frame: Any) -> int:
        if (number := self._number_by_identity.get(id(frame))) is None:
            _check_fields(frame, "a frame", ())
            key = (frame.get("filename", "??"), frame.get("line", 0), frame.get("name", "??"))
            number = self._number_by_identity[id(frame)] = self._number_by_value.setdefault(key, len(self._frames))
            if number == len(self._frames):
                self._frames.append({"filename": key[0], "line": key[1], "name": key[2]})
                self._number_by_identity[id(self._frames[-1])] = number
        return number
