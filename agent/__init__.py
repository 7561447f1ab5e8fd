"""torchmem: watches a PyTorch job's memory, says when it will run out, and names the variable that holds it."""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING

__all__ = ["ConfigError", "Handle", "phase", "snapshot", "start", "step", "stop"]

if not _TYPE_CHECKING and __name__ != "_torchmem" and "_torchmem" in _sys.modules:
    # `torchmem run` loaded this package under another name, to leave `agent` to the job. There is still one agent.
    from _torchmem import ConfigError, Handle, phase, snapshot, start, step, stop
else:
    from .errors import ConfigError
    from .lifecycle import Handle, phase, snapshot, start, stop
    from .phases import step
