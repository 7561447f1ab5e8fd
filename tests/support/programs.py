"""Outside programs that tests need: missing ones skip a test on a laptop, and fail it in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(*names):
    """The path of the first of these programs that is installed, on PATH or in .tools/bin."""
    search = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
    for name in names:
        if path := shutil.which(name, path=search):
            return path
    return missing(f"{names[0]} is not installed; scripts/install-test-tools installs it")
