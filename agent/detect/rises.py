"""Tells a rising floor from the shapes that healthy jobs make."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from .floors import Bucket, Scale, median, slope

LEAST_BYTES_PER_BUCKET = 500_000
LEAST_BYTES_PER_SECOND = 250_000 / 60
LEAD_IN = 2  # The first buckets of a rise may hold the end of start-up, so they are not measured.
HOUR = 3600


class Rise:
    """A run of buckets of one scale in which the floor rose."""

    def __init__(self, scale: Scale, count: int) -> None:
        self.scale = scale
        self.buckets: list[Bucket] = list(scale.buckets)[LEAD_IN - count :]
        self.seconds = count * scale.seconds
        self.bytes_per_second = slope([b.start for b in self.buckets], [b.own for b in self.buckets])
        self.bytes = self.bytes_per_second * (self.buckets[-1].start - self.buckets[0].start)


class Standard:
    """How much evidence a rise needs."""

    def __init__(self, spans: Sequence[tuple[int, int]], falls: float, standard_errors: float) -> None:
        self._spans = spans  # Pairs: the buckets that must rise, and the most that one tread of a staircase may take.
        self._falls = falls  # A clear rise is this many times the floor's usual fall.
        self._standard_errors = standard_errors  # A noisy rise has a slope of this many.

    def rises(self, scale: Scale) -> Iterator[Rise]:
        floors = list(scale.floors)
        least = max(LEAST_BYTES_PER_BUCKET, LEAST_BYTES_PER_SECOND * scale.seconds)
        for count in chain(self._clear_spans(floors, least), self._noisy_spans(floors, least, scale.seconds)):
            yield Rise(scale, count)

    def _clear_spans(self, floors: list[int], least: float) -> Iterator[int]:
        for count, tread in self._spans:
            if count > len(floors) or floors[-1] - floors[-count] < least * count:
                continue
            gain = _steady_gain(floors[-count:], tread)
            is_clear = gain >= least and gain * count >= self._falls * _usual_fall(floors)
            if is_clear and not _is_tail_of_ramp(floors[-count - 5 : 1 - count], gain):
                yield count

    def _noisy_spans(self, floors: list[int], least: float, bucket_seconds: float) -> Iterator[int]:
        for count in (25, 35, 45):
            # The shorter the span, the more often a floor that wanders looks like a trend.
            seconds = count * bucket_seconds
            needed = self._standard_errors * (1 if seconds >= 5 * HOUR else 1.25)
            if count <= len(floors) and seconds >= 2 * HOUR and _trends_up(floors[-count:], 2 * least, needed):
                yield count


CONFIRMED = Standard(spans=((18, 3), (24, 4), (30, 5)), falls=30, standard_errors=8.5)
SUSPECTED = Standard(spans=((11, 2), (14, 3)), falls=20, standard_errors=6.5)
URGENT = Standard(spans=((8, 2),), falls=8, standard_errors=float("inf"))


def _steady_gain(floors: list[int], tread: int) -> float:
    """The usual gain a bucket in memory that never came back; 0 if it paused, jumped or slowed."""
    kept = list(accumulate(reversed(floors), min))[::-1]
    gains = [after - before for before, after in zip(kept, kept[tread:], strict=False)]
    usual, half = median(gains), len(gains) // 2
    has_paused = min(gains) < 0.3 * usual or kept[-1] - kept[-2] < 0.3 * usual / tread
    early, late = max(gains[LEAD_IN:half]), max(gains[half:])
    has_jumped = early > min(1.5 * late, 2.5 * usual) or late > 5 * usual
    length = (len(kept) - 1 - LEAD_IN) // 2
    has_slowed = kept[LEAD_IN + length] - kept[LEAD_IN] > 1.2 * (kept[-1] - kept[-1 - length])
    return 0 if has_paused or has_jumped or has_slowed else usual / tread


def _is_tail_of_ramp(before: list[int], gain: float) -> bool:
    """On a slow machine, imports run into the filling of buffers with no knee between them."""
    return len(before) >= 5 and 1.15 * gain < median(b - a for a, b in pairwise(before)) < 3 * gain


def _usual_fall(floors: list[int]) -> float:
    """The floor's noise. Only falls count, so a staircase has none, and the largest are left out as one-offs."""
    changes = sorted(after - before for before, after in pairwise(floors))
    return max(0, -changes[len(changes) // 8])


def _trends_up(floors: list[int], least: float, standard_errors: float) -> bool:
    """Whether each fifth lies above the one before, with a slope that the scatter around it cannot explain."""
    gains = _gains_between_parts(floors, 5)
    mean = sum(gains) / len(gains)
    if mean < least or min(gains) < 0.4 * mean or gains[0] > 2 * mean:
        return False
    count = len(floors)
    gain, middle = slope(range(count), floors), sum(floors) / count
    errors = [floor - middle - gain * (index - (count - 1) / 2) for index, floor in enumerate(floors)]
    squares = sum(error * error for error in errors) or 1
    if squares / count > (1.6 * median(abs(after - before) for before, after in pairwise(floors))) ** 2:
        return False  # The scatter is a few steps, not noise.
    # Errors that resemble their neighbours are worth fewer independent readings.
    likeness = min(max(sum(a * b for a, b in pairwise(errors)) / squares + 2 / count, 0), 0.95)
    variance = squares / (count - 2) * 12 / count**3 * (1 + likeness) / (1 - likeness)
    return bool(gain >= standard_errors * variance**0.5)


def is_levelling_off(scales: Sequence[Scale], window: float) -> bool:
    """Whether the floor gains less and less, as in a warm-up. The longer that lasts, the more clearly it must."""
    for scale in scales:
        floors = list(scale.floors)
        for part in (4, 5, 7, 9, 12):
            if 4 * part > len(floors):
                break
            first, second, third = _gains_between_parts(floors[-4 * part :], 4)
            slowing = 1.07 if part * scale.seconds <= 3 * window else 1.35
            if slowing * second < first < 3 * second and slowing * third < second < 3 * third:
                return True
    return False


def _gains_between_parts(floors: list[int], parts: int) -> list[float]:
    """The gain a bucket from the mean of each part to the mean of the next."""
    size = len(floors) // parts
    sums = [sum(floors[start : start + size]) for start in range(0, size * parts, size)]
    return [(after - before) / size**2 for before, after in pairwise(sums)]
