"""Short moments in which the job's tensors can be read.

torch changes tensors without the GIL, and a read at such a time is a segfault. A moment is safe when the main thread
is parked between two bytecodes or waits, every other thread of the job waits, and none is in a backward pass. A thread
that wakes during the moment needs the GIL first, and cannot ask for it within Python's switch interval.
"""

import contextlib
import ctypes
import functools
import operator
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ..torch_hooks import loaded_torch
from .frames import is_waiting_at, stack_of, top_frames

SLICE_SECONDS = 0.004
_LONGEST_PARK_SECONDS = 0.04
_PARK_WAIT_SECONDS = 0.05
_BACKWARD = "_engine_run_backward"
_instruction = operator.attrgetter("f_lasti")
_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)
_is_true = ctypes.cast(ctypes.pythonapi["PyObject_IsTrue"], ctypes.c_void_p)


class _PendingCall(functools.partial[bool]):
    """What the main thread runs. It is all C, so no tracer, profiler or torch.compile sees it, and Ctrl-C passes."""

    __bool__ = functools.partial.__call__
    steps: list[Callable[[], object]]
    results: list[object]
    began: list[None]


# Python keeps no reference to a queued call. One is over for certain once the one after it has begun.
_queued: list[_PendingCall] = []


def _queue_call() -> _PendingCall | None:
    if _queued and not _queued[-1].began:
        return _queued[-1]
    steps: list[Callable[[], object]] = []
    results: list[object] = []
    began: list[None] = []
    work = [functools.partial(began.append, None), functools.partial(results.extend, map(operator.call, steps))]
    call = _PendingCall(any, map(operator.call, work))
    call.steps, call.results, call.began = steps, results, began
    _queued.append(call)
    if _add_pending_call(_is_true, id(call)) != 0:
        _queued.pop()
        return None
    del _queued[:-3]
    return call


@contextlib.contextmanager
def _parked_main() -> Iterator[list[object] | None]:
    """Yields a list that starts with the main thread's graph task, and has two items for as long as it is parked."""
    parked, resume = threading.Lock(), threading.Lock()
    parked.acquire()
    resume.acquire()
    graph_task = getattr(getattr(loaded_torch(), "_C", None), "_current_graph_task_id", (-1).__int__)
    if (call := _queue_call()) is None:
        yield None
        return
    call.steps[:] = graph_task, parked.release, functools.partial(resume.acquire, True, _LONGEST_PARK_SECONDS)
    try:
        yield call.results if parked.acquire(timeout=_PARK_WAIT_SECONDS) else None
    finally:
        call.steps.clear()
        resume.release()


class Moment:
    """One slice of a census. `is_safe()` must be asked before each read of a tensor."""

    def __init__(self, parked: list[object] | None, in_failed_backward: bool) -> None:
        began = time.perf_counter()
        self._parked = parked
        tops: dict[Any, FrameType] = top_frames()
        in_backward = any(frame.f_code.co_name == _BACKWARD for top in tops.values() for frame in stack_of(top))
        if parked is not None:
            tops.pop(threading.main_thread().ident, None)
            in_backward = in_backward or parked[0] != -1
        self._waiters = list(tops.values())
        self._positions = list(map(_instruction, self._waiters))
        self.began_safe = (in_failed_backward or not in_backward) and all(
            _waits(frame, in_failed_backward) for frame in self._waiters
        )
        self.allows_autograd = not in_backward
        self.ends = began + SLICE_SECONDS
        self._safe_until = min(self.ends, began + 0.8 * sys.getswitchinterval()) if self._waiters else self.ends

    def is_safe(self) -> bool:
        return (
            self.began_safe
            and time.perf_counter() < self._safe_until
            and (self._parked is None or len(self._parked) == 2)
            and list(map(_instruction, self._waiters)) == self._positions
        )

    def end(self) -> None:
        self.began_safe = False
        self._waiters.clear()


def _waits(frame: FrameType, in_failed_backward: bool) -> bool:
    return is_waiting_at(frame.f_code, frame.f_lasti) or (in_failed_backward and frame.f_code.co_name == _BACKWARD)


def _is_worth_parking(job_is_stopped: bool) -> bool:
    tops: dict[Any, FrameType] = top_frames()
    main = tops.pop(threading.main_thread().ident, None)
    return (
        main is not None and not _waits(main, job_is_stopped) and all(_waits(f, job_is_stopped) for f in tops.values())
    )


@contextlib.contextmanager
def moment(job_is_stopped: bool, may_park: bool) -> Iterator[Moment]:
    """`job_is_stopped`: an allocation failed, and its thread waits for us, maybe within a backward pass."""
    with _parked_main() if may_park and _is_worth_parking(job_is_stopped) else contextlib.nullcontext() as parked:
        if parked is None:
            time.sleep(0.0002)  # The moment must begin just after this thread got the GIL.
        current = Moment(parked, job_is_stopped)
        try:
            yield current
        finally:
            current.end()
