"""`recorder="always"` beside torch's defaults, on a 12-layer transformer. It needs about 8 GB of memory."""

from tests.benchmarks.harness import GPU, print_table, print_target, result_of

STEPS = (100, 1000)


def main():
    results = {(who, steps): result_of("dumping", who, steps) for steps in STEPS for who in ("agent", "torch")}
    print(f"On {GPU}. The agent's pause is the longest in a whole incident.\n")
    rows = [[*key, f"{r['pause']:.0f}", f"{r['bytes'] / 1e6:.2f}", f"{r['added']:.0f}"] for key, r in results.items()]
    print_table(["", "Steps", "Longest pause, ms", "File, MB", "Added host memory, MiB"], rows)
    for steps in STEPS:
        for figure, target in (("pause", "a pause 100 times shorter"), ("bytes", "a file 100 times smaller")):
            ratio = results["torch", steps][figure] / results["agent", steps][figure]
            print_target(f"After {steps} steps, {target}", f"{ratio:.0f} times", ratio >= 100)
    first, last = (results["agent", steps]["added"] for steps in STEPS)
    print_target("Host memory stays level", f"{first:.0f}, then {last:.0f} MiB", last < 1.2 * first)


if __name__ == "__main__":
    main()
