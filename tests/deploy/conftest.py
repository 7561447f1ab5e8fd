import shutil

import pytest

from tests.support.programs import ROOT


@pytest.fixture
def deploy(tmp_path):
    """deploy/ as an operator has it: a copy, away from the repository."""
    return shutil.copytree(ROOT / "deploy", tmp_path / "copied", symlinks=True)
