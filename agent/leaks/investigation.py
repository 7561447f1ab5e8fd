"""Follows up the growth of one pool: look, judge, and look further while no holder is found."""

import math
import os
import time
from collections.abc import Mapping

import psutil

from ..census import counts
from ..census.take import Plan
from ..findings.evidence import NOTABLE_SHARE, Evidence, Family, Garbage, Newcomer, Trend
from ..model import Growth
from ..model.census import WORKER
from ..model.pools import PEAK, SHM
from ..model.units import size
from ..runtime.guard import contained, say
from ..runtime.workers import Worker
from ..tools import Tools
from . import shm_files
from .census_series import CensusSeries, Means
from .diagnosis import Diagnosis, diagnose
from .family import family_of, left_behind, program_of
from .full_passes import Freed
from .headline_growth import to_report
from .holder_search import LOOKS, HolderSearch, Subject
from .investigations import Results, Start
from .looks import introduce_child
from .no_alarm import (
    could_be_bounded,
    filling,
    is_echo_of_a_device,
    level_if_just_filled,
    level_when_full,
    level_while_heap_settles,
)
from .parts import part_shares
from .suspects import FAIR_SHARE, special_holder, was_only_made
from .triggers import Triggers

_BYTES_BETWEEN = 64 * 2**20  # Growth between two looks that stands out from what comes and goes with each step.
_SHORTEST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.3, 3 * 3600
_POLL_SECONDS = 0.1
_WORKERS_PROGRAM = "pt_data_worker"  # As torch names the process.
_WATCHING_SHM_SECONDS = 10, 60  # At least, and at most.
_PASS_SHOWS_IN = 3  # Samples.


class Investigation:
    def __init__(
        self, name: str, worker: Worker, tools: Tools, triggers: Triggers, results: Results, start: Start
    ) -> None:
        self._name, self._worker, self._tools, self._results, self._start = name, worker, tools, results, start
        self._triggers, self._watch, self._latest = triggers, triggers.watches[name], tools.latest
        self._window = tools.config.growth_window
        self._means = Means(name, tools, worker, results.must_hurry, [])

    def run(self) -> None:
        growth, has_peaks = self._start.growth, self._watch.peaks is not None
        search = HolderSearch(self._means, Subject(self._now, self._is_worth_more, self._after_look, has_peaks))
        trend = search.gather(growth, self._gap(growth, self._window / 30))
        if self._is_on(trend) and was_only_made(trend, self._name) and self._has_time():
            trend = search.gather_again(trend, self._gap(growth, self._window / 30), trend.search)
        if self._is_worth_more(trend):
            trend = search.follow_leads(trend, self._gap(growth, self._window / 30))
        family = self._family(trend)
        if family and self._has_missed_the_children(family, trend):
            return self._watch.report_again()
        if not self._freed() and self._has_a_bound(self._evidence(trend._replace(family=family))):
            return
        self._triggers.release(self._name)
        if self._is_worth_more(trend := trend._replace(family=family)):
            trend = self._search_to_the_end(search, trend)._replace(family=family)
        self._report(trend)
        # A staircase of one step an epoch shows nothing in a few minutes.
        if growth["seconds"] > 2 * self._window and self._is_worth_more(trend):
            trend = search.gather_again(trend, min(growth["seconds"] / 5, _LONGEST_GAP_SECONDS), trend.search)
            if self._watch.growth and not self._worker.closed and self._is_settled(trend):
                self._report(trend._replace(family=family))

    def look_before_the_kill(self) -> None:
        """The pool is seconds from its limit. It may only be loading weights, so this warns nobody."""
        growth = self._start.growth
        looks = CensusSeries(self._means, self._shares(growth), Plan(seconds=30))
        for _ in range(LOOKS):
            looks.take(with_counts=False)
            self._keep_for_post_mortem(looks.trend(growth, looks.parts))
            if not self._means.wait(_SHORTEST_GAP_SECONDS):
                break

    def follow_shm(self) -> None:
        """What fills /dev/shm is this process's tensors, or files that the job has left, or else not the job's."""
        growth = self._start.growth.copy()
        growth["of"], least = SHM, FAIR_SHARE * growth["bytes"]
        mapped = self._latest()["pools"]["host"].get("split", {}).get("shared", 0)
        search = HolderSearch(self._means, Subject(lambda _: (growth, {"shared": 1}), bool))
        if mapped >= least and self._shares(growth).get("shared", 0) >= FAIR_SHARE:
            if not self._watch.is_suspected or growth.get("seconds_to_limit", math.inf) < self._window:
                self._results.report("host", search.gather(growth, self._gap(growth, 0)), self._means.notes)
        elif shm_files.mapped_bytes() - mapped >= least and special_holder(
            self._evidence(trend := search.gather(growth, self._gap(growth, 0))), "shared"
        ):
            self._results.report("host", trend, self._means.notes)
        elif sum((files := shm_files.recent_files(2 * growth["seconds"])).values()) >= least:
            children = [pid for levels in self._tools.sampler.children.history.since(0)[-1:] for pid in levels.added]
            seconds = min(max(self._window, _WATCHING_SHM_SECONDS[0]), _WATCHING_SHM_SECONDS[1])
            if left := shm_files.left_by([os.getpid(), *children], files, seconds, self._means.wait):
                self._results.report("host", Trend(growth, {}, shm_files=left), self._means.notes)

    def _search_to_the_end(self, search: HolderSearch, trend: Trend, is_childs: bool = False) -> Trend:
        is_worth_more = self._is_child_worth_more if is_childs else self._is_worth_more
        short, longer = (self._gap(trend.growth, self._window / share) for share in (30, 5))
        if self._has_time():
            trend = search.search_all(trend, longer, must_look_again=longer > 2 * short)
        if self._tools.config.native and self._name == "host" and is_worth_more(trend):
            trend = search.ask_memray(trend)
        return trend

    def _family(self, trend: Trend) -> Family | None:
        """With a search of the child that grows fastest, unless it is their number that rises."""
        if trend.parts.get("children", 0) < NOTABLE_SHARE:
            return None
        seconds = trend.growth["seconds"]
        family = family_of(history := self._tools.sampler.children.history.since(time.monotonic() - seconds))
        if family and family.is_multiplying(trend.growth["bytes"] * trend.parts["children"]):
            return family._replace(newcomer=self._newcomer(left_behind(history)))
        if not family or not family.growing:
            return family
        child = family.growing[0]
        risen = round(min(child.per_second * seconds, child.bytes))
        growth = Growth(bytes_per_second=child.per_second, bytes=risen, seconds=seconds)
        subject = Subject(lambda _: (growth, {"anonymous": 1}), self._is_child_worth_more)
        search = HolderSearch(self._means._replace(child=child.pid), subject)
        inside = search.gather(growth, gap := self._gap(trend.growth, self._window / 30))
        is_a_fair_part = family.new_per_second >= FAIR_SHARE * trend.growth["bytes_per_second"]
        if is_a_fair_part and not family.is_copying and self._is_child_worth_more(inside):
            inside = search.follow_leads(inside, gap)
            if self._is_child_worth_more(inside):
                self._triggers.release(self._name)
                inside = self._search_to_the_end(search, inside, is_childs=True)
        return family._replace(inside=inside if len(inside.censuses) > 1 else None)

    def _newcomer(self, pid: int | None) -> Newcomer | None:
        if pid is None:
            return None
        if (program := program_of(pid)) == _WORKERS_PROGRAM:  # One whose loader is idle cannot be asked.
            return Newcomer(f"a {WORKER}", None)
        return self._means._replace(child=pid).run(introduce_child) or Newcomer(program, None)

    def _has_missed_the_children(self, family: Family, trend: Trend) -> bool:
        """They are most of the growth, and ended before it could be told from a cache that fills."""
        if family.inside or not family.growing or family.is_copying or trend.parts["children"] < 1 - FAIR_SHARE:
            return False
        has_ended = self._worker.closed or not psutil.pid_exists(family.growing[0].pid)
        return has_ended and not family.is_multiplying(trend.growth["bytes"] * trend.parts["children"])

    def _after_look(self, trend: Trend) -> None:
        is_childrens = trend.parts.get("children", 0) >= NOTABLE_SHARE
        if len(trend.censuses) < 2 and not is_childrens and not could_be_bounded(self._evidence(trend)):
            self._triggers.release(self._name)
        if self._name == "host" and self._seconds_left(self._name) < self._window:
            self._keep_for_post_mortem(trend)

    def _has_a_bound(self, evidence: Evidence) -> bool:
        if level := level_when_full(evidence):
            held = filling(evidence)[0]
            if not self._watch.bound:
                amount = f"{held.name} is filling, and will hold about {size(held.bytes_when_full)} when full"
                say(f"{amount}, which fits on {'the host' if evidence.is_host else self._name}.")
        elif not self._watch.bound:  # Once, so that a leak beside a full buffer is not put off for ever.
            level = level_if_just_filled(evidence)
        if level:
            self._watch.expect(level)
        return bool(level)

    def _keep_for_post_mortem(self, trend: Trend) -> None:
        """What grows, if that is known, or else what is largest."""
        evidence = self._evidence(trend)
        for diagnosis in map(_judged, (evidence, evidence._replace(trend=None))):
            if diagnosis and diagnosis.findings[0]["holder"]:
                self._results.note_early_finding(self._name, diagnosis.findings[0])
                return

    def _gap(self, growth: Growth, shortest: float) -> float:
        rate = growth["bytes_per_second"]
        few_steps = 3 * growth.get("bytes_per_step", 0) / rate
        gap = min(max(_BYTES_BETWEEN / rate, few_steps, shortest, 1), self._window / 5)
        left = growth.get("seconds_to_limit", math.inf)
        # Two looks within one step would see no growth, so a step is waited for while there is time for all the looks.
        return min(gap, max(left / 10, min(0.4 * few_steps, left / (LOOKS + 1)), _SHORTEST_GAP_SECONDS))

    def _now(self, earlier: Growth) -> tuple[Growth, Mapping[str, float]]:
        growth = self._watch.growth or earlier
        return growth, self._shares(growth)

    def _shares(self, growth: Growth) -> dict[str, float]:
        if growth.get("of") == PEAK:
            return {}
        # The earliest part of a rise is often still the job's warm-up.
        seconds = max(growth["seconds"] / 2, min(growth["seconds"], self._window))
        return part_shares(self._tools.history.points(), self._name, seconds, growth["bytes_per_second"])

    def _evidence(self, trend: Trend) -> Evidence:
        pools, census = self._latest()["pools"], trend.censuses[-1] if trend.censuses else None
        pool = pools.get(self._name) or {"own": 0, "used": 0}
        trend = trend._replace(peaks=trend.peaks or self._watch.peaks)
        return Evidence(
            self._name, pool, census, trend=trend, facts=trend.facts[1], pools=pools, threshold=self._watch.threshold
        )

    def _is_settled(self, trend: Trend) -> bool:
        diagnosis = _judged(self._evidence(trend))
        return diagnosis is None or diagnosis.is_settled

    def _is_on(self, trend: Trend) -> bool:
        is_growing = self._watch.growth is not None and not self._freed()
        return len(trend.censuses) == LOOKS and not self._worker.closed and is_growing

    def _is_worth_more(self, trend: Trend) -> bool:
        return self._is_on(trend) and not self._is_settled(trend)

    def _is_child_worth_more(self, trend: Trend) -> bool:
        own = self._latest()["pools"]["host"]["own"]
        diagnosis = _judged(Evidence.of_a_child(trend, own)) if self._is_on(trend) else None
        return diagnosis is not None and not diagnosis.is_settled

    def _freed(self) -> Freed | None:
        freed = self._triggers.freed.get(self._name)
        return None if freed is self._start.freed else freed

    def _growths(self) -> dict[str, Growth]:
        return {name: growth for name, watch in self._triggers.watches.items() if (growth := watch.growth)}

    def _seconds_left(self, name: str) -> float:
        growth = self._triggers.watches[name].growth
        return growth.get("seconds_to_limit", math.inf) if growth else math.inf

    def _has_time(self) -> bool:
        return self._seconds_left(self._name) >= self._window / 2

    def _report(self, trend: Trend) -> None:
        """One leak often shows in two pools. The one that will be full first is told first."""
        deadline = time.monotonic() + self._window / 2
        while self._is_outrun() and time.monotonic() < deadline and self._worker.rest(_POLL_SECONDS):
            pass
        if not self._is_settled(trend):  # A pass may just have freed it.
            self._means.wait(_PASS_SHOWS_IN * self._tools.config.interval)
        if freed := self._freed():
            gone = self._start.instances - counts.instances()
            garbage = Garbage(freed.bytes, dict(gone.most_common()))
            self._results.report(self._name, Trend(self._start.growth, {}, facts=trend.facts, garbage=garbage), [])
        elif self._watch.is_paused and not self._worker.closed:  # It has stopped while it was looked into.
            self._watch.report_again()
        elif self._is_alarming(evidence := self._evidence(trend)):
            shm = self._triggers.shm.growth if self._triggers.shm else None
            self._results.report(self._name, to_report(evidence, shm) or trend, self._means.notes)

    def _is_alarming(self, evidence: Evidence) -> bool:
        if (diagnosis := _judged(evidence)) is None:
            return True
        if is_echo_of_a_device(evidence, diagnosis, self._growths()):
            return False
        if (level := level_while_heap_settles(evidence, diagnosis)) is not None:
            self._watch.expect(level)
        return level is None

    def _is_outrun(self) -> bool:
        untold = self._growths().keys() - self._latest()["status"]["findings"].keys()
        return any(self._seconds_left(name) < self._seconds_left(self._name) for name in untold)


def _judged(evidence: Evidence) -> Diagnosis | None:
    with contained("diagnosis"):
        return diagnose(evidence)
    return None
