"""Follows the job through its first steps, and then ends it with what was measured."""

import contextlib
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ...allocator import cuda, rerun
from ...census.frames import stack_of
from ...launch.settling import call_at_exit
from ...model.sites import origin
from ...remedies.advisor import described
from ...steps import job_reader
from ...steps.job_facts import JobFacts
from .. import margins
from ..plan import FAILED_END, FITS, PLAN, PROGRESS, TOO_CLOSE, Outcome, read_plan
from . import explaining, holder, loops, need, options, ranks, start, trainers, values, weights
from .calls import Calls
from .changes import Changes
from .epochs import Epochs
from .longest import LongestRows
from .patching import wrap
from .periodic import PeriodicBranches
from .recording import Recording
from .steps import Level, Steps, training_loops

_ROOMY = 2**41
_OPERATORS_A_LOOK = 500
_ALLOCATIONS_A_CUT = 30_000
_SECONDS_WITH_NO_NEW_PEAK = 30  # Of CPU, for a job with no optimizer.
_STEPS_TO_COME = 10_000  # A job that would fill the device within so many is not said to fit.
_SECONDS_OF_GROWTH = 10
_RISE_TO_A_NEW_PEAK = 1.02  # Less is a segment for small tensors.
_RISE_TO_FIND_AGAIN = 1.2, 2  # Factors near the capacity and far above it, so that few censuses are taken.
_SECONDS_AFTER_THE_STEPS = 15  # With no new peak.
_MOST_STAGES = 12  # Loops or trainers that are left in turn, as the folds of a cross-validation are.
_PACKAGES = ("torch", "transformers", "trl", "peft", "accelerate", "lightning", "diffusers", "bitsandbytes")


class Rehearsal:
    def __init__(self, process: dict[str, Any] | None) -> None:
        self.plan, self.outcome = read_plan(start.folder() / PLAN), Outcome(process=process)
        self._recording = Recording(self.plan.explains)
        self.steps = Steps(self.plan.steps)
        self.epochs, self._periodic = Epochs(), PeriodicBranches()
        self._enough_at: int | None = None  # The count of steps at which the job had taken enough.
        self._stages = self._steps_of_stage = 0
        self._capacity = self.plan.capacity
        self._taken = rerun.taken()
        self._operators = self._allocations_at_cut = 0
        self._calls = Calls()
        self._find_holder_above, self._grows_since = float(self._capacity), math.inf
        self._peaks = rerun.Peaks(0, 0)  # The job may reset torch's own.
        self._peak_rose_at = time.process_time()
        self._trainers, self._doing, self._is_over = 0, "loading", False
        self._pid: int | None = None  # Of the process that has opened the device.
        self._lock = threading.RLock()  # The thread that ends the job keeps it, and so stops the others.

    def begin(self) -> None:
        values.install(self._before_operator)
        weights.install()
        options.install()
        ranks.install()
        trainers.install(self)
        self._longest = LongestRows(self.plan.longest_rows)
        wrap("torch._C:_cuda_resetPeakMemoryStats", self._reset_peaks)
        wrap("torch._C:_cuda_setMemoryFraction", self._limit)
        register_optimizer_step_post_hook(torch._disable_dynamo(lambda optimizer, *_: self._after_step(optimizer)))
        register_optimizer_step_pre_hook(torch._disable_dynamo(lambda optimizer, *_: self._before_step(optimizer)))
        wrap("os:_exit", self._exit_at_once)
        Changes(self.plan, self.steps.optimizers).make()
        torch.cuda._lazy_call(self._at_cuda_init)

    def show(self, doing: str) -> None:
        self._doing = doing
        (start.folder() / PROGRESS).write_text(f"{doing}\n{self._operators}")

    def begin_part(self, name: str) -> None:
        self._calls.read_the_next()
        self.show(name)

    @contextlib.contextmanager
    def led_by_a_trainer(self) -> Iterator[None]:
        """Its callback then says when to stop."""
        self._trainers += 1
        yield
        self._trainers -= 1

    def end_stage(self) -> None:
        """The caller then ends its training, and the script goes on. It may evaluate, or train something else."""
        self._stages, self._steps_of_stage = self._stages + 1, 0
        if self._stages > _MOST_STAGES:
            self.stop()
        self.begin_part("what follows its steps")
        if self._enough_at is None:
            self._enough_at = self.steps.count
            threading.Thread(target=self._stop_when_level, daemon=True).start()

    def stop(self) -> NoReturn:
        self._lock.acquire()
        self.outcome.was_stopped = True
        self.outcome.not_run[:0] = ["later steps"] * bool(self.steps.count) + ["the rest of the script"]
        self._finish()
        os._exit(0)

    def _overhead(self) -> int:
        usual = self.plan.context + margins.NCCL_BUFFERS * (ranks.world > 1)
        return usual if self.plan.overhead is None else self.plan.overhead

    def _set_room(self) -> None:
        rerun.set_room(self._capacity - self._overhead() if self.plan.is_capped else _ROOMY)

    def _reset_peaks(self, reset: Callable[[int], None], device: int) -> None:
        if not self._is_over:
            self._note_peaks()
        reset(device)

    def _limit(self, _: object, fraction: float, device: int) -> None:
        self.outcome.limits_itself = fraction < 1
        self._capacity = min(int(fraction * self.plan.capacity) + self._overhead(), self.plan.capacity)
        self._set_room()

    def _at_cuda_init(self) -> None:
        self._pid = os.getpid()
        if cuda.backend() != "native":
            start.tell(Outcome(cause=f"the {cuda.backend()} allocator cannot be rehearsed", was_stopped=True))
            os._exit(0)
        if self.outcome.process:
            self.outcome.process["variables_at_import"] = dict(os.environ)
        self._set_room()
        self._recording.begin()
        call_at_exit(self._at_exit)

    def _after_step(self, optimizer: Any) -> None:
        if self._pid is None:
            return
        with self._lock:
            stats = torch._C._cuda_memoryStats(torch.cuda.current_device())
            asked, blocks = stats["requested_bytes"]["all"], stats["allocation"]["all"]
            self.steps.add(optimizer, Level(asked["current"], blocks["current"], asked["allocated"]))
            self.outcome.steps = self.steps.count
            self.show(f"step {self.outcome.steps + 1}")
            if torch._C._current_graph_task_id() == -1:  # Else each weight has an optimizer, which backward calls.
                frames = stack_of(sys._getframe(1))
                self._cut(lambda device: job_reader.read_here(torch, f"cuda:{device}", frames))
            if self._trainers:
                return
            if self._enough_at is not None:
                self._steps_of_stage += 1
                if self._steps_of_stage > self.plan.steps:  # One more, since the first may end the last stage's turn.
                    self._leave_loops(optimizer)
            elif self.has_seen_enough():
                self.epochs.end()
                self._periodic.take(stack_of(sys._getframe()))
                self._leave_loops(optimizer)

    def _grows(self) -> bool:
        return self.steps.growth * _STEPS_TO_COME > self._capacity

    def has_seen_enough(self) -> bool:
        """A job that grows, or whose steps differ in size, goes on until it is level or full, if either comes soon."""
        if not self.steps.are_enough:
            return False
        self._grows_since = min(self._grows_since, time.monotonic())
        is_full = self._peaks.allocated > self._capacity * (1 + margins.WITH_CONVOLUTIONS)
        may_rise = self._grows() or (self.steps.differ and not self._longest.has_found_one)
        if may_rise and not is_full and time.monotonic() - self._grows_since < _SECONDS_OF_GROWTH:
            return False
        if self._grows():
            self._find_holder()
        return True

    def _find_holder(self) -> None:
        if self.plan.explains and not self.plan.changes and torch._C._current_graph_task_id() == -1:
            rise = _RISE_TO_FIND_AGAIN[self._taken[0] > 2 * self._capacity]
            device, self._find_holder_above = torch.cuda.current_device(), self._taken[0] * rise
            frames = [frame for frame in stack_of(sys._getframe(1)) if origin(frame.f_code.co_filename) != "runtime"]
            found = holder.largest_holder(device, self._taken[device], frames)
            holders = filter(None, [self.outcome.holder, found])
            self.outcome.holder = max(holders, key=lambda one: one["bytes"] or 0, default=None)

    def _leave_loops(self, optimizer: Any) -> None:
        loops.leave(training_loops(optimizer))
        self.end_stage()

    def _stop_when_level(self) -> None:
        peak, stage = 0, 0
        while (self._peaks.allocated > _RISE_TO_A_NEW_PEAK * peak or self._stages > stage) and self._pid:
            peak, stage = self._peaks.allocated, self._stages
            time.sleep(_SECONDS_AFTER_THE_STEPS)
        self.stop()

    def _before_step(self, optimizer: Any) -> None:
        """A library's loop cannot be left, but its epoch is cut. A loader that reads ahead has one more batch."""
        if self._enough_at is None or self._trainers or training_loops(optimizer):
            return
        if not (self.epochs.was_cut and not self.epochs.has_moved_on and self.steps.count == self._enough_at):
            self.stop()

    def _before_operator(self) -> None:
        with self._lock:
            self._operators += 1
            if self.plan.explains:
                self._calls.before_operator(self._operators, self._taken[0])
            if self._taken[0] > self._find_holder_above:
                self._find_holder()
            if not self._operators % _OPERATORS_A_LOOK:
                self._look()

    def _note_peaks(self) -> int:
        """Returns how many allocations there have been."""
        stats = [torch._C._cuda_memoryStats(device) for device in cuda.devices() if device == 0 or self._taken[device]]
        peaks = (max(each[key]["all"]["peak"] for each in stats) for key in ("allocated_bytes", "reserved_bytes"))
        known, self._peaks = self._peaks, rerun.Peaks(*map(max, peaks, self._peaks))
        if self._peaks.allocated > known.allocated:
            self._peak_rose_at = time.process_time()
        self.outcome.ooms = sum(each["num_ooms"] for each in stats)
        return sum(each["allocation"]["all"]["allocated"] for each in stats)

    def _cut(self, after_step: Callable[[int], JobFacts] | None = None) -> None:
        self._allocations_at_cut = self._note_peaks()
        its_own = self._calls.latest_in_training if after_step else None if self.steps.count else self._calls.at_peak
        self._recording.cut(its_own or self._calls.latest, after_step)

    def _look(self) -> None:
        self.show("step 1" if self._doing == "loading" and self.steps.optimizers else self._doing)
        self._set_room()
        if self._note_peaks() - self._allocations_at_cut > _ALLOCATIONS_A_CUT:
            self._cut()
        is_level = time.process_time() - self._peak_rose_at > _SECONDS_WITH_NO_NEW_PEAK
        if is_level and self.plan.steps and not self.steps.optimizers and not self._trainers and self._in_a_loop():
            self.outcome.ran.append(f"its work until it had set no new peak for {_SECONDS_WITH_NO_NEW_PEAK} s")
            self.stop()

    def _in_a_loop(self) -> bool:
        """A pipeline of diffusers decodes its image after a long and level loop of its own."""
        return not any("/diffusers/pipelines/" in frame.f_code.co_filename for frame in stack_of(sys._getframe())) or (
            time.process_time() - self._peak_rose_at > 10 * _SECONDS_WITH_NO_NEW_PEAK
        )

    def _exit_at_once(self, leave: Callable[[int], None], status: int) -> None:
        self._at_exit()
        leave(status)

    def _at_exit(self, **_: object) -> None:
        if self._pid != os.getpid() or not self._note_peaks():
            return
        self._pid = None
        error = getattr(sys, "last_value", None)
        if self._enough_at is not None and not self.outcome.ooms:  # An epoch that was cut short may well break its end.
            self.outcome.was_stopped = True
            self.outcome.not_run += ["later steps"] + [FAILED_END] * bool(error)
        elif error:
            self.outcome.output = traceback.format_exception_only(error)[-1].strip().partition("\n")[0]
        self.outcome.ran += ["the rest of the script" if self._stages else "the script to its end"] * (not error)
        self._finish()
        self._lock.release()

    def _finish(self) -> None:
        self._lock.acquire()
        sys.settrace(None)
        outcome = self.outcome
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # torch warns of each allocation that fails in a rerun.
        try:
            if outcome.ooms or not outcome.output:
                self._measure()
        except Exception as error:
            cause = f"torchmem failed to measure it: {error!r}"
            outcome = Outcome(cause=cause, output=traceback.format_exc(), was_stopped=True)
        start.tell(outcome)

    def _measure(self) -> None:
        outcome, plan = self.outcome, self.plan
        self.show("measuring")
        self._cut()
        self._recording.end()
        self._is_over = True
        stretch = self._recording.highest
        assert stretch
        outcome.capacity, outcome.overhead, outcome.requested = self._capacity, self._overhead(), stretch.peak
        outcome.guesses = [
            {"file": file, "line": line, "decided": what} for (file, line), what in values.guesses.items()
        ]
        outcome.margin = margins.WITH_CONVOLUTIONS if values.uses_convolutions else margins.USUAL
        outcome.margin = margins.WITH_GUESSED_SHAPES if "shape" in values.guesses.values() else outcome.margin
        allocations = self._recording.allocations[stretch.device]
        roomy = (allocations.has_workspaces and allocations.rerun(torch, _ROOMY)) or self._peaks
        need.judge(outcome, self._capacity, roomy, lambda room: allocations.rerun(torch, room))
        if taken := self._periodic.taken:
            outcome.ran[:0] = [f"what it does every so often ({', '.join(taken)})"]
        outcome.ran[:0] = ["the end of an epoch"] * self.epochs.was_cut
        if outcome.not_run and self._grows():
            outcome.growth = self.steps.growth
            outcome.verdict = TOO_CLOSE if outcome.verdict == FITS else outcome.verdict
        ran, not_run = self._longest.scope()
        outcome.ran, outcome.not_run = [*dict.fromkeys(ran + outcome.ran)], [*dict.fromkeys(outcome.not_run + not_run)]
        outcome.not_run += [f"ranks other than the first of {ranks.world}"] * (ranks.world > 1)
        outcome.packages = {name: str(sys.modules[name].__version__) for name in _PACKAGES if name in sys.modules}
        outcome.longest_rows = self._longest.found
        if outcome.process:
            outcome.process |= start.imported_modules()
        if plan.explains:
            explaining.explain(outcome, plan, stretch, self._longest.batch_sizes)
            explaining.doubt_replays(outcome, self._recording.peak_elsewhere)
        if plan.changes:
            outcome.made = described([change.remedy() for change in plan.changes], explaining.facts_of(stretch))
