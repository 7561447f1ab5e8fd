"""Starts the runs of the job, waits for each, and leaves no process behind.

The first run is the user's command itself. Later ones are forks of a Python that has imported what that one did.
"""

import contextlib
import ctypes
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from ..model.gpus import Gpu
from ..model.units import duration
from .confinement import Confinement
from .edits import Edit, edited
from .plan import (
    DOES_NOT_FIT,
    OUTCOMES,
    OUTPUT,
    PLAN,
    PROGRESS,
    UNKNOWN,
    Outcome,
    Plan,
    rank_variables,
    read_outcome,
    write,
)

BATCH = "{batch}"
_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.03
_IDLE_SECONDS, _IDLE_CPU_SECONDS = 45, 0.5  # A job that uses less CPU than this for so long is waiting for something.
_TIMEOUTS_A_RUN = 6  # For a job that works on the device without end, and takes no step.
_OUTPUT_LINES, _OUTPUT_BYTES = 12, 8000


def _gpu_variables(gpu: Gpu, plan: Plan) -> dict[str, str]:
    taken = plan.context if plan.overhead is None else plan.overhead
    settings = {"MIB": gpu.bytes >> 20, "CONTEXT_MIB": taken >> 20, "CAPABILITY": gpu.capability, "VALUES": 1}
    more = {"PROCESSORS": gpu.processors, "NAME": gpu.name, "CUDNN_WORKSPACES": "least"}
    return {f"SIMGPU_{name}": str(value) for name, value in (settings | more).items()}


def _filled(words: list[str], batch: int | None) -> list[str]:
    return [word.replace(BATCH, str(batch)) for word in words]


def _edited(plan: Plan) -> dict[str, bytes]:
    rows = [change.fields["batch"] for change in plan.changes if "batch" in change.fields and not change.options]
    edits = [Edit(*edit) for change in plan.changes for edit in change.edits]
    return edited(edits + [constant.set_to(rows[-1]) for constant in plan.batch_constants if rows])


def _last_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _OUTPUT_BYTES, 0))
        return [line for line in file.read().decode(errors="replace").splitlines() if line.strip()][-_OUTPUT_LINES:]


def _cpu_seconds(pid: int) -> float:
    with contextlib.suppress(psutil.Error):
        family = [process := psutil.Process(pid), *process.children(recursive=True)]
        return sum(sum(each.cpu_times()[:4]) for each in family)
    return time.monotonic()  # A child has just ended, which is no idleness.


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


class Runs:
    def __init__(self, command: list[str], ranks: int, confinement: Confinement, timeout: float) -> None:
        self.command = command
        self._confinement, self._timeout = confinement, timeout
        self._variables = {"SIMGPU_COUNT": "1"} | confinement.variables() | (rank_variables(ranks) if ranks else {})
        self._numbers = itertools.count(1)
        self._started: list[subprocess.Popen[Any]] = []
        self._server: subprocess.Popen[str] | None = None
        self._server_says: dict[str, Any] | None = None
        self._words: list[str] = []  # The arguments of the job's own Python, with `{batch}` where the command has it.
        self._first_gpu: Gpu | None = None
        self._lock, self._is_closed = threading.Lock(), False
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that no process of the job's can slip away.

    def run(self, gpu: Gpu, plan: Plan, show: Callable[[str], object] = str) -> Outcome:
        """`show` is told how far the job has come."""
        folder, variables = self._confinement.prepare_run(f"run{next(self._numbers)}", _edited(plan))
        write(folder / PLAN, plan)
        (folder / OUTPUT).touch()
        variables |= _gpu_variables(gpu, plan)
        with self._lock:
            if self._is_closed:
                return Outcome(cause="it was interrupted")
            pid = (
                self._fork(gpu, plan, variables)
                or self._start(_filled(self.command, plan.given_batch), self._variables | variables, folder).pid
            )
        try:
            return self._wait(pid, folder, plan, show)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)

    def warm_up(self, gpu: Gpu, plan: Plan, first: Outcome) -> None:
        """Starts the Python that later runs are forks of, if the first run's can be started again by itself."""
        if not (process := first.process):
            return
        place = next((n for n, word in enumerate(self.command) if BATCH in word), len(self.command))
        tail, arguments = self.command[place:], process["arguments"]
        kept = len(arguments) - len(tail)
        if kept < 0 or arguments[kept:] != _filled(tail, plan.given_batch):
            return
        self._words, self._first_gpu = arguments[:kept] + tail, gpu
        folder, variables = self._confinement.prepare_run("server")
        (folder / "server.json").write_text(json.dumps(process))
        variables = process["variables"] | variables | {"_TORCHMEM_PRELOAD": process["variables"]["LD_PRELOAD"]}
        del variables["LD_PRELOAD"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": process["folder"]}
        self._server = self._start(process["command"], variables, folder, **pipes)

    def close(self) -> None:
        self._is_closed = True
        while family := psutil.Process().children(recursive=True):
            _kill(family)
            psutil.wait_procs(family, timeout=1)

    def _start(
        self, command: list[str], variables: dict[str, str], folder: Path, **more: Any
    ) -> "subprocess.Popen[Any]":
        with (folder / OUTPUT).open("ab") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | more
            process = subprocess.Popen(
                [*self._confinement.prefix, *command], env=variables, start_new_session=True, **streams
            )
        self._started.append(process)  # Else Python would take its exit status.
        return process

    def _fork(self, gpu: Gpu, plan: Plan, variables: dict[str, str]) -> int | None:
        if not (server := self._server) or not server.stdin or not server.stdout:
            return None
        if self._server_says is None:
            self._server_says = json.loads(server.stdout.readline() or "{}")
        # A process that has opened the device has that one's properties for good.
        if not self._server_says or (self._server_says["has_device"] and gpu != self._first_gpu):
            return None
        print(json.dumps([variables, _filled(self._words, plan.given_batch)]), file=server.stdin, flush=True)
        return int(server.stdout.readline() or 0)

    def _wait(self, pid: int, folder: Path, plan: Plan, show: Callable[[str], object]) -> Outcome:
        began = worked = looked = time.monotonic()
        progress, cpu_then = "", 0.0
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            outcomes, now = [*map(read_outcome, folder.glob(OUTCOMES))], time.monotonic()
            if any(outcome.was_stopped for outcome in outcomes):
                return _highest(outcomes)
            if (folder / PROGRESS).exists() and (latest := (folder / PROGRESS).read_text()) and latest != progress:
                progress, worked = latest, now
                show(latest.partition("\n")[0])
            if now - looked > min(_IDLE_SECONDS, self._timeout):
                if (cpu := _cpu_seconds(pid)) - cpu_then < _IDLE_CPU_SECONDS:
                    return _broken(
                        folder, f"it did nothing for {duration(now - looked)}, and may be waiting for input or a server"
                    )
                looked, cpu_then = now, cpu
            if now - worked > self._timeout or (plan.steps and now - began > _TIMEOUTS_A_RUN * self._timeout):
                stuck = "did no work on the device" if now - worked > self._timeout else "did not finish its steps"
                return _broken(folder, f"it {stuck} in {duration(now - began)}. A longer --timeout allows more")
            time.sleep(_POLL_SECONDS)
        return _ended(folder, os.waitstatus_to_exitcode(ended[1]))


def _highest(outcomes: list[Outcome]) -> Outcome:
    """A shell script may run several Pythons, one after another."""
    return max(outcomes, key=lambda outcome: (outcome.verdict == UNKNOWN, outcome.needed))


def _broken(folder: Path, cause: str) -> Outcome:
    return Outcome(cause=cause, output="\n".join(_last_lines(folder / OUTPUT)))


def _ended(folder: Path, status: int) -> Outcome:
    outcomes = [*map(read_outcome, folder.glob(OUTCOMES))]
    # torch's threads can abort a process that has done all its work and is on its way out.
    if outcomes and (status <= 0 or any(each.was_stopped for each in outcomes)) and not _highest(outcomes).output:
        return _highest(outcomes)
    if status == 0:
        return Outcome(cause="it ended without using the GPU")
    lines = _last_lines(folder / OUTPUT)
    if outcomes and _highest(outcomes).ooms and any("out of memory" in line for line in lines):
        return replace(_highest(outcomes), verdict=DOES_NOT_FIT, output="", ended_in_oom=True)
    how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
    error = next((each.output for each in outcomes if each.output), "")
    return _broken(folder, f"it raised {error}" if error else f"it {how}")
