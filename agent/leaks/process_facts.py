"""Reads what torch and the job's source say of memory that only C++ holds, so that diagnosis gets it as data."""

import os
import sys
from collections.abc import Iterable

from ..allocator.recorder import shared as recorder
from ..allocator.trace import Snapshot, live_blocks, segments_on
from ..census.scopes import module_ids, module_origin
from ..census.source_text import code_of, text_of
from ..findings.evidence import ProcessFacts
from ..runtime.pacing import let_job_run
from ..runtime.threads import own_threads
from ..runtime.torch_state import compiled_graphs
from .causes.torch_holds import SIGNS

_MAX_FILE_BYTES = 2**18  # Longer files are generated, and one search of them would hold the job up.
_ADVISED_VARIABLES = ("MALLOC_MMAP_THRESHOLD_", "ONEDNN_PRIMITIVE_CACHE_CAPACITY")


def read_facts() -> ProcessFacts:
    job_records = recorder.owner == "job"
    return ProcessFacts(
        is_profiling=bool(getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False)),
        job_records=job_records,
        history_entries=recorder.entries if job_records else None,
        history_site=recorder.job_site,
        compiled_graphs=compiled_graphs(),
        threads=_job_threads(),
        variables_set=frozenset(name for name in _ADVISED_VARIABLES if name in os.environ),
    )


def _job_threads() -> int:
    try:
        return len(os.listdir("/proc/self/task")) - len(own_threads)
    except OSError:
        return 0


def with_streams(facts: ProcessFacts, snapshot: Snapshot, device: int | None) -> ProcessFacts:
    return facts._replace(
        streams=len({segment["stream"] for segment in segments_on(snapshot, device)}),
        bytes_awaiting_streams=sum(block["size"] for block in live_blocks(snapshot, device, "active_pending_free")),
    )


def with_source_lines(facts: ProcessFacts, job_files: Iterable[str]) -> ProcessFacts:
    origins = {name: module_origin(name) for name in module_ids()}
    packages = frozenset(name for name, kind in origins.items() if kind == "package" and "." not in name)
    own = frozenset(name for name, kind in origins.items() if kind == "job")
    lines: dict[str, tuple[str, int]] = {}
    for file in job_files:
        source = text_of(file)[:_MAX_FILE_BYTES]
        for name, (word, search) in SIGNS.items():
            let_job_run()
            if name not in lines and word in source and (match := search(code_of(source))):
                line = match.string.count("\n", 0, match.start("at")) + 1
                lines[name] = file, line
    return facts._replace(lines=lines, packages=packages, job_modules=own)
