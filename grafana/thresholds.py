"""Every number that decides whether an alert fires. Times are in seconds. Run `python -m grafana` after a change."""

MINUTE = 60
HOUR = 60 * MINUTE
GIB = 2**30

EVALUATION_INTERVAL = 30  # Grafana refuses to start unless this is a multiple of 10.

# A file or a push outlives a killed job. Keep this well above the agent's `interval` and any skew between clocks.
STALE_AFTER = 2 * MINUTE

# On top of the agent's own `growth_window`, so that a long warm-up passes.
GROWING_FOR = 10 * MINUTE

LIMIT_SOON = 30 * MINUTE
LIMIT_SOON_GROWING_FOR = 2 * MINUTE

NEAR_LIMIT_SHARE = 0.9
NEAR_LIMIT_FOR = 5 * MINUTE
NEAR_LIMIT_RETRY_WINDOW = 3 * MINUTE  # Shorter than NEAR_LIMIT_FOR, so that one retry passes.

RETRIES = 5
RETRY_WINDOW = 5 * MINUTE
RETRIES_FOR = 10 * MINUTE  # Longer than RETRY_WINDOW, so that one burst passes.

# A rank stands out above OUTLIER_FACTOR times the median rank plus OUTLIER_MARGIN.
OUTLIER_FACTOR = 1.5
OUTLIER_MARGIN = 1 * GIB
OUTLIER_FOR = 15 * MINUTE

# /dev/shm is filling when it is above SHM_SHARE and on course for SHM_FULL_SHARE within SHM_HORIZON.
SHM_SHARE = 0.8
SHM_FULL_SHARE = 0.95
SHM_HORIZON = 1 * HOUR
SHM_TREND_WINDOW = 10 * MINUTE
SHM_FOR = 2 * MINUTE

EVENT_WINDOW = 10 * MINUTE  # How long an OOM, a kill or a fault keeps its alert firing.
DEATH_WINDOW = 2 * MINUTE  # The agent reports a death for 10 minutes; this covers a pod that goes away sooner.

RECORDER_FOR = 10 * MINUTE
UNWELL_FOR = 5 * MINUTE
