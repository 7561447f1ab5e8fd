"""`recorder="always"` beside torch's defaults, on a 12-layer transformer. It needs about 12 GB of memory.

torch's pause is the job's call of `_dump_snapshot`. The agent's is the longest in a process's whole first incident.
"""

import statistics

from tests.benchmarks.harness import GPU, print_table, print_target, result_of, spread

ROUNDS = {100: 5, 1000: 2}


def main():
    results = {(who, steps): [] for steps in ROUNDS for who in ("agent", "torch")}
    for steps, rounds in ROUNDS.items():
        for who in ("agent", "torch") * rounds:
            results[who, steps].append(result_of("dumping", who, steps))
    print(f"On {GPU}; the median and range.\n")
    columns = {"pause": 0, "file": 2, "added": 1}
    rows = [[*key, *(spread([r[c] for r in runs], n) for c, n in columns.items())] for key, runs in results.items()]
    print_table(["", "Steps", "Pause, ms", "File, MB", "Added host memory, MiB"], rows)
    for steps in ROUNDS:
        for figure, target in (("pause", "a pause 100 times shorter"), ("file", "a file 100 times smaller")):
            pairs = zip(results["agent", steps], results["torch", steps], strict=True)
            ratios = [theirs[figure] / ours[figure] for ours, theirs in pairs]
            print_target(f"After {steps} steps, {target}", spread(ratios, 0), statistics.median(ratios) >= 100)
    first, last = (statistics.median(run["added"] for run in results["agent", steps]) for steps in ROUNDS)
    print_target("Host memory stays level", f"{first:.1f}, then {last:.1f} MiB", last < 1.2 * first)


if __name__ == "__main__":
    main()
