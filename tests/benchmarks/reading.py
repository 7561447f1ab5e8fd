"""What reading a snapshot pickle costs: `python -m tests.benchmarks.reading`.

The pickles hold real events of a 12-layer transformer on the simulated GPU, repeated up to each size.
"""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent.exporters import html
from agent.exporters import snapshot as snapshot_format
from agent.reading import open_path
from tests.reading.real_snapshots import take_snapshots
from tests.support.jobs import TORCHMEM

MOST_SECONDS, MOST_BYTES, MOST_RATIO = 30, 2 * 10**9, 15


def repeated(snapshot, count, protocol):
    """Each event is a fresh dict with a list of its own, as torch makes them."""
    events = itertools.islice(itertools.cycle(snapshot["device_traces"][0]), count)
    trace = [{**event, "pool_id": (*event["pool_id"],), "frames": list(event["frames"])} for event in events]
    return pickle.dumps({**snapshot, "device_traces": [trace]}, protocol)


def write_repeated(source, target, megabytes, protocol):
    snapshot = pickle.loads(source.read_bytes())
    bytes_per_event = len(repeated(snapshot, 100_000, protocol)) / 100_000
    target.write_bytes(repeated(snapshot, int(megabytes * 1.01e6 / bytes_per_event), protocol))


def measure(command):
    """Wall seconds, CPU seconds and peak resident bytes."""
    started = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak


def report_cost(source, megabytes, protocol):
    path = source.with_name("repeated.pickle")
    # A child's peak starts from its parent's, so the large file is made in a process of its own.
    subprocess.run([sys.executable, "-m", __spec__.name, source, path, str(megabytes), str(protocol)], check=True)
    wall, cpu, peak = measure([*TORCHMEM, "report", path, "-o", path.with_suffix(".html")])
    cost = f"{wall:5.1f} s, {cpu:5.1f} s CPU, {peak / 1e6:5.0f} MB"
    print(f"{path.stat().st_size / 1e6:6.0f} MB, protocol {protocol}: {cost}")
    return wall, cpu, peak


def print_writing_cost(source):
    snapshot, incident = pickle.loads(source.read_bytes()), open_path(source).incident
    print(f"Writing, for {len(snapshot['device_traces'][0]):,} events ({source.stat().st_size / 1e3:,.0f} KB pickled):")
    for name, write in (
        ("snapshot.json.gz", lambda: snapshot_format.encode(snapshot, 2**30)[0]),
        ("report.html, first time", lambda: html.render(incident, snapshot).encode()),
        ("report.html", lambda: html.render(incident, snapshot).encode()),
    ):
        started = time.process_time()
        length = len(write())
        print(f"  {name}: {length / 1e3:.0f} KB in {1000 * (time.process_time() - started):.0f} ms CPU")


def main():
    with tempfile.TemporaryDirectory() as folder:
        source = take_snapshots(Path(folder)) / "training.pickle"
        print("torchmem report X.pickle -o X.html (time and peak memory):")
        small, large, old = (report_cost(source, *case) for case in ((10, 4), (100, 4), (100, 2)))
        ratio = large[1] / small[1]
        print(f"Ten times the events took {ratio:.1f} times the CPU, and {large[2] / small[2]:.1f} times the memory.")
        print_writing_cost(source)
    met = ratio < MOST_RATIO and all(wall < MOST_SECONDS and peak < MOST_BYTES for wall, _, peak in (large, old))
    print(f"Target (100 MB in {MOST_SECONDS} s and 2 GB, about linear): {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_repeated(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
    else:
        sys.exit(main())
