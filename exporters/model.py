"""The plain data that passes between the agent, its files and the exporters. A key that is unknown is left out."""

from typing import NotRequired, TypedDict

INCIDENT_FORMAT = 1
TRIGGERS = ("threshold", "growth", "oom", "manual", "died")


class Site(TypedDict):
    file: str
    line: int
    function: str


class Growth(TypedDict):
    bytes_per_second: float
    bytes: int  # How far the floor has risen over `seconds`.
    seconds: float
    bytes_per_step: NotRequired[float]
    seconds_to_limit: NotRequired[float]


class Pool(TypedDict):
    own: int
    used: int
    limit: NotRequired[int]
    peak: NotRequired[int]  # Highest `used` since the point before.
    split: NotRequired[dict[str, int]]  # Keys of PARTS; they add up to the capacity.
    growth: NotRequired[Growth]
    held: NotRequired[int]  # On a device: `own`, the cache, and what may be either this process's or a neighbour's.
    pinned: NotRequired[int]  # On the host: the page-locked part of `own`.


PARTS = {
    "tensors": "live tensors",
    "fragments": "fragments",
    "cache": "reusable cache",
    "cache_and_fragments": "cache and fragments",
    "outside_allocator": "this process, outside the allocator",
    "process": "this process",
    "anonymous": "this process, private",
    "shared": "this process, shared",
    "children": "child processes",
    "other_processes": "other processes",
    "outside_and_others": "outside the allocator, or other processes",
    "unmeasured": "not measured (free, or outside the allocator)",
    "free": "free",
}


class Point(TypedDict):
    """What a chart needs of a sample. In a thinned point `own` and `used` are the lowest of its span."""

    time: float
    clock: NotRequired[float]  # Seconds since the agent started. Unlike `time`, it never jumps.
    pools: dict[str, Pool]
    steps: NotRequired[int]
    phase: NotRequired[str]


class Finding(TypedDict):
    cause: str
    bytes: int | None
    holder: str | None
    site: Site | None
    kept_at: Site | None
    summary: str
    advice: str
    count: NotRequired[int]
    shape: NotRequired[list[int]]
    dtype: NotRequired[str]
    kept_at_code: NotRequired[str]


class Holder(TypedDict):
    holder: str
    pool: str
    cause: str
    bytes: int
    count: int
    shape: NotRequired[list[int]]
    dtype: NotRequired[str]


class Death(TypedDict):
    reason: str  # oom_kill, probably_memory or unknown
    evidence: str


class Incident(TypedDict):
    format: int
    time: float
    trigger: str
    pool: str
    run: str
    rank: str
    pid: int
    hostname: str
    headline: str  # What happened, in a sentence or two.
    findings: list[Finding]
    holders: list[Holder]
    notes: list[str]  # What could not be seen, and what was cut.
    pools: dict[str, Pool]
    samples: list[Point]
    reason: NotRequired[str]  # As given to snapshot().
    unexplained_bytes: NotRequired[int]
    requested_bytes: NotRequired[int]  # The allocation that failed.
    death: NotRequired[Death]


class Status(TypedDict):
    """What the agent knows beside its readings."""

    cpu_seconds: float
    faults: int
    dropped: dict[str, int]
    incidents: dict[str, int]
    last_incidents: dict[str, float]
    findings: dict[str, Finding]
    phases: dict[str, dict[str, tuple[int, int]]]  # Phase, then pool: change and peak.
    recording: bool
    unbounded_recorder: NotRequired[str]  # The line that began it.
    endpoint: NotRequired[str]  # The host:port that the process shares.


class Sample(Point):
    host: dict[str, float]
    devices: dict[str, dict[str, int]]
    sources: dict[str, int]
    status: Status


class Process(TypedDict):
    """One process as an exporter sees it."""

    run: str
    rank: str
    pid: int
    state: str  # live, died or ended
    sample: Sample
    death: NotRequired[Death]
