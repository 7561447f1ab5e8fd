"""The leaking and healthy jobs in tests/cases, live from their start."""

import subprocess
import sys

from tests.diagnose.test_cases import CASES, RUN

if __name__ == "__main__":
    sys.exit(subprocess.run([sys.executable, RUN, *CASES], stderr=subprocess.DEVNULL).returncode)
