"""Takes a census of what the job's variables hold, in slices of a few milliseconds."""

import contextlib
import time
from collections.abc import Callable, Iterable
from types import FrameType

from ..torch_hooks import loaded_torch
from . import scopes
from .frames import stack_of, top_frames
from .ledger import Census
from .moments import SLICE_SECONDS, Moment, moment
from .walk import AUTOGRAD, PLAIN, Steps, Visited, Walk


class _Taker:
    def __init__(self, seconds: float, patience: float, should_stop: Callable[[], bool], job_is_stopped: bool) -> None:
        self.census = Census(time.monotonic())
        self.visited = Visited(loaded_torch())
        self.walks: list[Walk] = []  # The one under way, and those whose graphs are still to be measured.
        self._deadline = self.census.clock + seconds
        self._patience = patience
        self._should_stop = should_stop
        self._job_is_stopped = job_is_stopped
        self._need, self._needed_since = PLAIN, 0.0

    def walk_all(self, some: Iterable[scopes.Scope]) -> Steps:
        for scope in some:
            self.walks.append(walk := Walk(scope, self.visited))
            yield from walk.steps()
            if not walk.has_graphs:
                self.file(self.walks.pop())

    def file(self, walk: Walk) -> None:
        walk.let_go()
        if walk.root.total_up():
            self.census.root.child(walk.name, None).merge(walk.root)

    def run(self, steps: Steps) -> None:
        with contextlib.suppress(StopIteration):
            self._need = next(steps)
            while time.monotonic() < self._deadline and not self._should_stop():
                with moment(self._job_is_stopped) as now:
                    self._run_slice(steps, now)
                time.sleep(0 if self._job_is_stopped else SLICE_SECONDS)
            self.census.is_cut_short = True

    def _run_slice(self, steps: Steps, now: Moment) -> None:
        began = time.thread_time()
        try:
            while True:
                granted = self._need == PLAIN or (now.is_safe() and (self._need != AUTOGRAD or now.allows_autograd))
                if self._need != PLAIN and not self._is_settled(granted):
                    break
                self._need = steps.send(granted)
                if time.perf_counter() > now.ends:
                    break
        finally:
            for walk in self.walks:
                walk.let_go()
            self.census.longest_slice = max(self.census.longest_slice, time.thread_time() - began)

    def _is_settled(self, granted: bool) -> bool:
        """Whether to go on: with a safe moment, or without one after waiting long enough."""
        if granted:
            self._needed_since = 0
            return True
        self._needed_since = self._needed_since or time.monotonic()
        return time.monotonic() - self._needed_since > self._patience


def _steps(taker: _Taker, deep: bool, finished: list[FrameType]) -> Steps:
    namespaces, visited = scopes.module_namespaces(), taker.visited
    # Modules and running frames are scopes of their own, not something that another object holds.
    visited.ids.update(map(id, namespaces), (id(frame) for top in top_frames().values() for frame in stack_of(top)))
    yield PLAIN
    taker.census.job_files = scopes.job_files(namespaces)
    yield from taker.walk_all(scopes.job_scopes(namespaces, finished))
    taker.census.is_truncated = visited.is_truncated
    if generations := scopes.generations_to_scan(deep):
        yield from taker.walk_all(scopes.unreached_scopes(generations, visited.is_known))
    if deep:
        yield from taker.walk_all(scopes.library_scopes(namespaces))
    for walk in taker.walks:
        yield from walk.graph_steps()


def take_census(
    seconds: float,
    patience: float,
    should_stop: Callable[[], bool],
    deep: bool = False,
    failed_frames: list[FrameType] | None = None,
) -> Census:
    """Waits up to `patience` for a safe moment before it leaves a tensor unread.

    `deep` also walks libraries and garbage. `failed_frames` are those of a failed allocation, whose thread waits.
    """
    cpu, torch = time.thread_time(), loaded_torch()
    taker = _Taker(seconds, patience, should_stop, job_is_stopped=failed_frames is not None)
    steps = _steps(taker, deep, failed_frames or [])
    with torch._C.DisableTorchFunction() if torch else contextlib.nullcontext(), contextlib.closing(steps):
        taker.run(steps)
    for walk in taker.walks:
        taker.file(walk)
    taker.census.unread_tensors = taker.visited.unread_tensors
    taker.census.cpu_seconds = time.thread_time() - cpu
    return taker.census
