"""What looking costs a training job that has transformers loaded and five million objects in one container."""

import statistics

from tests.benchmarks.harness import GPU, print_table, print_target, result_of, spread

ROUNDS = 5
LOOKS = {
    "nothing": "Nothing, for comparison",
    "census": "A census",
    "survey": "A census of every library",
    "incident": "A whole first incident",
    "oom": "An OOM's incident, which holds the job",
}


def main():
    rounds = [{look: result_of("crowded", look) for look in LOOKS} for _ in range(ROUNDS)]

    def figures(look, name):
        return [each[look][name] for each in rounds]

    print(f"On {GPU}; the median and range of {ROUNDS} processes.\n")
    columns = {"pause": 0, "seconds": 2, "lost": 2, "added": 1}
    rows = [
        [title, *(spread(figures(look, n), digits) for n, digits in columns.items())] for look, title in LOOKS.items()
    ]
    print_table(["", "Longest step, ms", "Lasts, s", "The job loses, s", "Peak memory added, MB"], rows)
    for look in ("census", "survey", "incident"):
        pause = statistics.median(figures(look, "pause"))
        print_target(f"{LOOKS[look]} pauses the job for at most 50 ms", f"{pause:.0f} ms", pause <= 50)
    added = max(figures("census", "added") + figures("survey", "added"))
    print_target("A census takes under 20 MB", f"{added:.1f} MB", added < 20)


if __name__ == "__main__":
    main()
