"""Prometheus's usual alert for a pool that fills: `predict_linear(used[range], horizon) > limit`, held for a while."""

from dataclasses import dataclass

import numpy as np

SCRAPE_SECONDS, EVALUATION_SECONDS = 15, 60
FIRST_SCRAPE = 300  # The rule is spared start-up, whose ramp would fire it in most jobs.


def scrape(trace):
    """The latest sample at each scrape."""
    times = np.arange(FIRST_SCRAPE, trace.clock[-1], SCRAPE_SECONDS)
    return trace.used[np.maximum(np.searchsorted(trace.clock, times, side="right") - 1, 0)]


@dataclass(frozen=True)
class Rule:
    range: int
    horizon: int
    hold: int

    def __str__(self):
        return f"[{self.range // 3600}h], {self.horizon // 3600}h ahead, for {self.hold // 60}m"

    def lines(self, scraped):
        """At each evaluation: the time since the first scrape, and the least-squares line's value and slope."""
        x, y = np.arange(len(scraped), dtype=np.longdouble), scraped.astype(np.longdouble)
        stride = EVALUATION_SECONDS // SCRAPE_SECONDS
        last = np.arange(stride, len(scraped), stride)
        first = np.maximum(last - self.range // SCRAPE_SECONDS, 0)
        totals = (np.concatenate([[0], np.cumsum(column)]) for column in (x, y, x * y, x * x))
        sum_x, sum_y, sum_xy, sum_xx = (total[last + 1] - total[first] for total in totals)
        count = last + 1 - first
        slope = (sum_xy - sum_x * sum_y / count) / (sum_xx - sum_x**2 / count)
        value = sum_y / count + slope * (last - sum_x / count)
        return last * SCRAPE_SECONDS, value.astype(float), slope.astype(float) / SCRAPE_SECONDS

    def firing(self, values, slopes, limit):
        is_true = values + slopes * self.horizon > limit
        index = np.arange(len(is_true))
        true_for = index - np.maximum.accumulate(np.where(is_true, -1, index)) - 1
        return is_true & (true_for * EVALUATION_SECONDS >= self.hold)


RULES = [Rule(range=3600, horizon=4 * 3600, hold=300), Rule(range=6 * 3600, horizon=24 * 3600, hold=3600)]
