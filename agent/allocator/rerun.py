"""Runs a job's allocations again through torch's own allocator, in less memory. Only for the simulated GPU.

The allocator keeps each stream's blocks apart. So on streams that are made up it is empty, whatever the job holds.
A rehearsal gives each convolution the least workspace that cuDNN can do with. Here it gets what torch would give it.
"""

import contextlib
import ctypes
from array import array
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .trace import Row, Snapshot

_ALLOCATE, _FREE, _NEW_SEGMENT, _FREE_SEGMENT, _WORKSPACE = range(5)
_KINDS = {"alloc": _ALLOCATE, "free_completed": _FREE, "segment_alloc": _NEW_SEGMENT}
_KINDS |= {"segment_map": _NEW_SEGMENT, "segment_free": _FREE_SEGMENT, "segment_unmap": _FREE_SEGMENT}
_MADE_UP_STREAMS = 2**40  # Added to the job's own handles.
_PRIVATE_STREAM = 8
_SEGMENT_UNIT = 2**21
_MAX_ENGINES = 96  # As in the driver's cudnn.h.


class Peaks(NamedTuple):
    allocated: int
    reserved: int


def set_room(count: int) -> None:
    """What the driver gives on each device, whatever capacity it reports."""
    ctypes.c_size_t.in_dll(ctypes.CDLL(None), "simgpu_room").value = max(count, 1)


def taken() -> Any:
    """By device, what the driver has given. It stays up to date."""
    return (ctypes.c_size_t * 16).in_dll(ctypes.CDLL(None), "simgpu_used")


def _workspaces_for(size: int) -> list[int]:
    """The sizes that torch tries in turn, if a block of this size is a workspace. The driver makes those odd."""
    sizes = (ctypes.c_int64 * _MAX_ENGINES)()
    return list(sizes[: ctypes.CDLL(None).simgpu_workspaces(ctypes.c_int64(size), sizes)])


def _use_workspace(use: Callable[[int], None], known: int, sizes: list[int], out_of_memory: type[Exception]) -> int:
    """As torch does: the size that served last time, or else the first that fits."""
    for size in [known, *sizes[:-1]]:
        with contextlib.suppress(out_of_memory):
            use(size)
            return size
    use(sizes[-1])
    return sizes[-1]


class Allocations:
    """All that one device's allocator was asked, in little memory."""

    def __init__(self, device: int) -> None:
        self.device, self.level = device, 0
        self._numbers = array("q")
        self._private: set[int] = set()  # In units of _SEGMENT_UNIT.
        self._workspaces: dict[int, list[int]] = {}  # By the size in the trace.

    @property
    def has_workspaces(self) -> bool:
        return any(self._workspaces.values())

    def add(self, events: Iterable[Row], snapshot: Snapshot) -> int:
        """Returns the most that tensors had asked for during these events."""
        highest = self.level
        for event in events:
            if (kind := _KINDS.get(action := event["action"])) is not None:
                kind = _WORKSPACE if kind == _ALLOCATE and self._is_workspace(event["size"]) else kind
                self._numbers.extend((kind, event["addr"], event["size"], event["stream"]))
            if action == "alloc":
                self.level += event["size"]
                highest = max(highest, self.level)
            elif action == "free_requested":
                self.level -= event["size"]
        for segment in snapshot["segments"]:
            if any(segment["segment_pool_id"]):
                end = segment["address"] + segment["total_size"]
                self._private.update(range(segment["address"] // _SEGMENT_UNIT, -(-end // _SEGMENT_UNIT)))
        return highest

    def _is_workspace(self, size: int) -> bool:
        if size % 2 and size not in self._workspaces:
            self._workspaces[size] = _workspaces_for(size)
        return bool(self._workspaces.get(size))

    def rerun(self, torch: Any, room: int) -> Peaks | None:
        """None if they do not fit."""
        with torch.cuda.device(self.device):
            torch._C._cuda_emptyCache()
            torch._C._cuda_resetPeakMemoryStats(self.device)
            before = torch._C._cuda_memoryStats(self.device)
            set_room(taken()[self.device] + room)
            live: dict[int, int] = {}
            try:
                self._run(torch, live)
            except torch.OutOfMemoryError:
                return None
            finally:
                for pointer in live.values():
                    torch._C._cuda_cudaCachingAllocator_raw_delete(pointer)
            after = torch._C._cuda_memoryStats(self.device)
        return Peaks(
            *(
                after[key]["all"]["peak"] - before[key]["all"]["current"]
                for key in ("allocated_bytes", "reserved_bytes")
            )
        )

    def _run(self, torch: Any, live: dict[int, int]) -> None:
        functions = torch._C
        allocate, free = functions._cuda_cudaCachingAllocator_raw_alloc, functions._cuda_cudaCachingAllocator_raw_delete
        private, numbers, last = self._private, iter(self._numbers), _ALLOCATE
        chosen = {size: sizes[0] for size, sizes in self._workspaces.items() if sizes}

        def use(count: int) -> None:
            if count:
                free(allocate(count, _MADE_UP_STREAMS + stream))

        for kind, address, size, stream in zip(numbers, numbers, numbers, numbers, strict=True):
            if private and address // _SEGMENT_UNIT in private:  # A graph's pool keeps its segments, used or not.
                if kind == _NEW_SEGMENT:
                    live[-address] = allocate(size, _PRIVATE_STREAM)
            elif kind == _ALLOCATE:
                live[address] = allocate(size, _MADE_UP_STREAMS + stream)
            elif kind == _WORKSPACE:
                chosen[size] = _use_workspace(use, chosen[size], self._workspaces[size], torch.OutOfMemoryError)
            elif kind == _FREE and address in live:
                free(live.pop(address))
            elif kind == _FREE_SEGMENT != last:  # The job emptied the cache.
                functions._cuda_emptyCache()
            last = kind
