"""`make test-gpu`: tries the agent on this machine's GPU, and prints a table. It needs no network.

`ONLY="published too_large"` sets more jobs beside their rehearsals. Those need transformers, peft and torchvision.
"""

import sys
import time

from tests.benchmarks.harness import GPU, print_table
from tests.gpu import rehearsed
from tests.gpu.running import CHECKS, outcome_of


def main(names):
    print(f"On {GPU}.\n", flush=True)
    rows = []
    for name in [name for name in names or CHECKS if name not in rehearsed.SETS]:
        print(f"{name}...", file=sys.stderr, flush=True)
        began = time.monotonic()
        rows.append([CHECKS[name].title, *outcome_of(name), f"{time.monotonic() - began:.0f}"])
    if rows:
        print_table(["Check", "Result", "What was seen", "Seconds"], rows)
    sets = [name for name in names or ["fit"] if name in rehearsed.SETS]
    is_near = not sets or rehearsed.main(sets)
    return not is_near or any(result == "FAILED" for _, result, *_ in rows)


sys.exit(main(sys.argv[1:]))
