"""`torchmem run` puts this folder on PYTHONPATH, so Python imports this file in the job and in its Python children."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")  # The one that this file hides.
    else:
        sys.modules["sitecustomize"] = ours
    if sys.version_info < (3, 11):  # noqa: UP036 (a child may be another Python)
        return
    # Under another name, so that `import agent` still finds a job's own agent.py.
    package = os.path.dirname(os.path.dirname(here))
    spec = importlib.util.spec_from_file_location("_torchmem", os.path.join(package, "__init__.py"))
    if spec and spec.loader:
        sys.modules["_torchmem"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["_torchmem"])
        importlib.import_module("_torchmem.autostart").begin()


_start()
