"""Whether anything grows over a million samples and a thousand incidents."""

from tests.benchmarks.harness import print_table, print_target, result_of

# How much each may differ between the second fifth and the last. The flight log is rewritten after each MiB.
SLACK = {"Memory, MiB": 2, "Descriptors": 1, "Threads": 0, "Disk, MiB": 1.5}


def main():
    levels = result_of("soaking")
    rows = [[200_000 * fifth, 200 * fifth, *(round(x, 1) for x in level)] for fifth, level in enumerate(levels, 1)]
    print_table(["Samples", "Incidents", *SLACK], rows)
    for (name, slack), early, late in zip(SLACK.items(), levels[1], levels[-1], strict=True):
        print_target(f"{name} stays level", f"{late - early:+.1f}", late - early <= slack)


if __name__ == "__main__":
    main()
