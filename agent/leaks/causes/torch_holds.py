"""The ways in which torch's C++ keeps tensors that no variable leads to, and the sign by which each is known.

Python's collector cannot see through an autograd graph, so a cycle that passes through one is never freed.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...findings.claims import Claim, finding
from ...findings.evidence import Evidence, Search
from ...model import Finding
from ...model.sites import file_name
from ...runtime.pacing import let_job_run
from ..heap import beyond_doubt
from ..suspects import TENSOR, multiplying_unreached


class Way(NamedTuple):
    word: str  # Only a file that has it is searched.
    sign: str  # A pattern in the job's source. Its group `at` is on the line to blame.
    cause: str
    summary: str
    advice: str


_TORCHSCRIPT = r"(?P<at>\bjit\.(trace|trace_module|script|load)\()"

# The surest sign first.
WAYS = {
    "create_graph": Way(
        "create_graph",
        r"(?P<at>\bbackward\()[^()]*(\([^()]*\)[^()]*)*\bcreate_graph\s*=\s*(?!False|\s)",
        "autograd_graph",
        "backward(create_graph=True) ties each leaf to its gradient's graph",
        "torch.autograd.grad(..., create_graph=True) in its place; or setting each leaf's .grad to None after use.",
    ),
    "pack_hook": Way(
        "save",
        r"(?P<at>\b(saved_tensors_hooks|save_on_cpu)\()",
        "autograd_graph",
        "a pack hook that returns its tensor ties it to its own graph, until backward() runs",
        "returning tensor.detach() from the pack hook; or torch.no_grad() where no backward() follows.",
    ),
    "tensor_hook": Way(
        "register_hook",
        r"(?P<at>\b(?P<tensor>\w+)\.register_hook\()\s*lambda [^:\n]*:.*\b(?P=tensor)\b",
        "autograd_graph",
        "a hook that refers to its own tensor ties it to its graph",
        "using a .detach() of the tensor in the hook, or calling remove() on its handle.",
    ),
    "autocast": Way(
        "autocast",
        r"^(?P<indent> *)(?P<at>with .*\bautocast\b)(?!.*cache_enabled=False).*: *\n"
        r"(?:(?P=indent) +.*\n|\n){0,20}?(?P=indent) +(for|while) ",
        "tensors",
        "autocast keeps its cast of every leaf that requires a gradient until the outermost `with` ends",
        "cache_enabled=False for that autocast; or moving it inside the loop.",
    ),
    # Not torch's, but as hard to see: an old loop's iterator is on no list that can be read in a slice.
    "cycle": Way(
        "cycle(",
        r"(?P<at>\bitertools\.cycle\(|\bin cycle\()",
        "tensors",
        "itertools.cycle keeps every item of its first pass",
        "`while True: yield from loader` in place of itertools.cycle.",
    ),
    "traced_constants": Way(
        "jit.",
        _TORCHSCRIPT,
        "tensors",
        "TorchScript keeps each function that it has compiled, and the tensors that it took for constants",
        "tracing or scripting only once, with those tensors as arguments.",
    ),
}


class Cache(NamedTuple):
    """A library's own, which leaves no Python object behind. So its sign only adds to the advice."""

    word: str
    sign: str
    parts: tuple[str, ...]  # Of the split, in which it grows; or the module whose counter shows it.
    advice: str


CACHES = {
    "torchscript": Cache(
        "jit.",
        _TORCHSCRIPT,
        ("anonymous",),
        "tracing, scripting or loading only once at {}, since TorchScript never frees what it has compiled",
    ),
    "collectives": Cache(
        "_functional_collectives",
        r"(?P<at>\.(all_reduce|all_gather_tensor|reduce_scatter_tensor|all_to_all_single)\()",
        ("anonymous", "tensors"),
        "calling wait() on the result at {}, since torch keeps each functional collective until then",
    ),
    "parquet": Cache(
        "arquet",
        r"(?P<at>\b(ParquetFile|ParquetDataset)\()(?!.*pre_buffer=False)",
        ("pyarrow",),
        "pre_buffer=False at {}, since the reader otherwise keeps what it has read until the file ends",
    ),
    "cufft": Cache(
        "ft",
        r"(?P<at>\btorch\.(fft\.\w+|i?stft)\()",
        ("outside_allocator", "outside_and_others"),
        "a lower torch.backends.cuda.cufft_plan_cache.max_size, since each new size at {} adds a plan",
    ),
}
_HISTORY = r"(?P<at>\b_record_memory_history\()(?![^)]*\b(max_entries|None|False)\b)"  # From before the agent.


def _profiler_in(code: str) -> re.Match[str] | None:
    """Where it is started, by whatever name it was given; else where it is made. One pattern would take too long."""
    names = set(re.findall(r"\b(\w+) *=[\w. ]*\bprofile\(", code))
    let_job_run()
    for start in re.finditer(r"\b(?P<at>\w+)\.(?P<call>start|__enter__)\(", code):
        if start["at"] in names or ("prof" in start["at"] and start["call"] == "start"):
            return start
    let_job_run()
    return re.search(r"(?P<at>(?<!def )\b(profile|PyTorchProfiler)\(|[(,]\s*profiler=(?!None))", code)


# All that the job's source is searched for: a word that a file must have, and the search.
SIGNS: dict[str, tuple[str, Callable[[str], re.Match[str] | None]]] = {
    **{name: (one.word, re.compile(one.sign, re.M).search) for table in (WAYS, CACHES) for name, one in table.items()},
    "profiler": ("rofil", _profiler_in),
    "history": ("_record_memory_history", re.compile(_HISTORY).search),
}
_CONVOLUTIONS = (
    "padding to a few shapes, since convolutions cache a plan for each (ONEDNN_PRIMITIVE_CACHE_CAPACITY, "
    "TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT)"
)


def likely_caches(evidence: Evidence, part: str) -> Iterator[str]:
    """Advice on each cache that the job uses, and that would grow in this part."""
    for name, (file, line) in evidence.facts.lines.items():
        if name in CACHES and part in CACHES[name].parts:
            yield CACHES[name].advice.format(f"{file_name(file)}:{line}")
    if (
        part == "anonymous"
        and "ONEDNN_PRIMITIVE_CACHE_CAPACITY" not in evidence.facts.variables_set
        and evidence.census
        and "torch.nn.modules.conv._ConvNd" in evidence.census.root.all_classes()
    ):
        yield _CONVOLUTIONS


def held_by_torch(evidence: Evidence, count: float, what_grew: str) -> Finding | None:
    """The source alone is no evidence: tensors that no variable has must multiply as well.

    Where several signs show, one on the line that allocated comes first.
    """
    lines, trend = evidence.facts.lines, evidence.trend
    if not trend or TENSOR not in multiplying_unreached(trend):
        return None
    allocating = [(site["file"], site["line"]) for site, _ in trend.sites]
    seen = sorted((n for n in WAYS if n in lines), key=lambda n: lines[n] not in allocating)
    if not seen:
        return None
    way, (file, line) = WAYS[seen[0]], lines[seen[0]]
    summary = (
        f"{what_grew}, which no variable leads to; the likely reason is at {file_name(file)}:{line}: {way.summary}"
    )
    return finding(way.cause, count, summary, way.advice, evidence.allocating_line)


def claims(evidence: Evidence) -> Iterator[Claim]:
    unheld = beyond_doubt(evidence)
    if (
        unheld
        and unheld.is_in_malloc
        and (found := held_by_torch(evidence, unheld.bytes, unheld.words.removeprefix("malloc'd ")))
    ):
        yield unheld.claim(found, lacks_holder=unheld.trend.search < Search.ALL)
