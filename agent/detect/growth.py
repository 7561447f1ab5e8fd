"""Decides whether a pool's floor is rising, and forecasts when the pool is full."""

from itertools import accumulate

from ..exporters.model import Growth
from .floors import Bucket, History, Scale


def _rises(scale: Scale, count: int) -> bool:
    floors = list(scale.floors)[-count:]
    if len(floors) < count or floors[-1] - floors[0] < 8e6 * count / 18:
        return False
    kept = list(accumulate(reversed(floors), min))[::-1]
    gains = [b - a for a, b in zip(kept, kept[3:], strict=False)]
    usual = sorted(gains)[len(gains) // 2]
    return usual > 1e6 and min(gains) >= 0.3 * usual and max(gains[2 : len(gains) // 2]) <= 2.5 * usual


class GrowthDetector:
    def __init__(self, window: float, interval: float) -> None:
        self.suspected = False
        self.growth: Growth | None = None
        self._seconds = max(window / 10, interval)
        self._history = History(self._seconds, 86400 / 18)
        self._open: Bucket | None = None
        self._first: Bucket | None = None

    def add(self, clock: float, own: int, used: int, peak: int, limit: int | None, steps: int) -> None:
        bucket = self._open
        if bucket and clock < bucket.end:
            bucket.own, bucket.used, bucket.peak = min(bucket.own, own), min(bucket.used, used), max(bucket.peak, peak)
            return
        self._open = Bucket(clock, clock - clock % self._seconds + self._seconds, own, used, peak, steps)
        if bucket:
            self._history.add(bucket)
            self._judge(bucket, limit)

    def _judge(self, last: Bucket, limit: int | None) -> None:
        rising = next((scale for scale in self._history.scales if _rises(scale, 18)), None)
        self.suspected = any(_rises(scale, 10) for scale in self._history.scales)
        if rising and not self._first:
            self._first = rising.buckets[-16]
        if not self.suspected and not rising:
            self._first = self.growth = None
        if not (first := self._first):
            return
        risen, seconds = max(last.own - first.own, 1), last.start - first.start
        self.growth = Growth(bytes_per_second=risen / seconds, bytes=risen, seconds=seconds)
        if last.steps > first.steps:
            self.growth["bytes_per_step"] = risen / (last.steps - first.steps)
        if limit is not None:
            self.growth["seconds_to_limit"] = max(limit - last.peak, 0) * seconds / max(risen, last.used - first.used)
