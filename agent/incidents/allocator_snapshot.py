"""Takes torch's allocator snapshot, with the shortest pause that it allows."""

import contextlib
import gc
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..exporters.pacing import breathe
from ..guard import no_fork
from ..torch_hooks import loaded_torch
from .recorder import Spells, shared

Snapshot = dict[str, Any]


@contextlib.contextmanager
def _without_side_effects(torch: Any) -> Iterator[None]:
    """Else the collector's passes are most of the pause, and the first snapshot imports torch._inductor (2-4 s)."""
    lazy: set[str] = getattr(torch, "_lazy_modules", set())
    hides_inductor = "_inductor" in lazy and "torch._inductor" not in sys.modules
    was_collecting = gc.isenabled()
    with no_fork():
        time.sleep(0.001)  # Just after it gets the GIL a thread keeps it, so the job does not run in between.
        try:
            gc.disable()
            if hides_inductor:
                lazy.discard("_inductor")
            yield
        finally:
            if hides_inductor:
                lazy.add("_inductor")
            if was_collecting:
                gc.enable()


def _read(torch: Any, ring_is_short: bool, wants_events: bool) -> Snapshot | None:
    # Before 2.11 torch always builds the whole trace, however long.
    can_skip_events = "include_traces" in torch.cuda.memory_snapshot.__code__.co_varnames
    if can_skip_events and not (ring_is_short and wants_events):
        return {"segments": torch.cuda.memory_snapshot(include_traces=False), "device_traces": []}
    return dict(torch.cuda.memory._snapshot()) if ring_is_short else None


def take(spells: Spells, notes: list[str], wants_events: bool = True) -> Snapshot | None:
    torch = loaded_torch()
    if torch is None or not torch.cuda.is_initialized():
        return None
    if (backend := torch.cuda.get_allocator_backend()) != "native":
        notes.append(f"The {backend} allocator gives no snapshot.")
        return None
    breathe()
    with shared.lock:
        is_short = shared.owner != "job" or (shared.entries or sys.maxsize) <= spells.entries
        with _without_side_effects(torch):
            began = time.thread_time()
            snapshot = _read(torch, is_short, wants_events)
            pause = time.thread_time() - began
    breathe()
    if not is_short:
        left_out = "its events are left out" if snapshot else "there is no snapshot"
        notes.append(f"The job's own recording is too long to copy without a pause, or of unknown length: {left_out}.")
    if snapshot:
        spells.note_pause(pause, sum(map(len, snapshot["device_traces"])))
    return snapshot
