"""Many ranks: the CPU of one scrape, the takeover of a port, and 1,024 ranks in a real Prometheus."""

import shutil
import statistics
import time

import psutil

from tests.benchmarks.harness import print_target, spread, start, workspace
from tests.support.servers import fetch, free_port, prometheus, try_fetch
from tests.support.waiting import wait_for

AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0"}
RECORDED = """
    import agent, probe, torch
    handle = agent.start(interval=0.05)
    weights = torch.empty(2**26, device="cuda")
    with agent.phase("train"):
        agent.step()
    agent.snapshot()
    probe.wait_samples(handle, 30)
"""
WAITING = "import agent, probe; agent.start(); probe.tell('ready'); probe.pause()"


def record_log(jobs):
    jobs.run(RECORDED, gpu=True)
    [log] = jobs.runtime_dir.glob("*.jsonl")
    header, *samples = log.read_text().splitlines(keepends=True)
    shutil.rmtree(jobs.runtime_dir)
    (jobs.folder / "recorded.jsonl").write_text("".join([header, *samples[-20:]]))
    return jobs.folder / "recorded.jsonl"


def scrape_cpu(log):
    """Five interleaved rounds, in ms of the serving process's CPU."""
    with workspace() as few, workspace() as many:
        nodes = {n: start(jobs, "replaying", log, 1, n, gpu=False) for n, jobs in ((8, few), (80, many))}
        costs = {ranks: [] for ranks in nodes}
        for _ in range(6):
            for ranks, job in nodes.items():
                url, process = f"http://127.0.0.1:{job.told('ports')[0]}/metrics", psutil.Process(job.process.pid)
                before, count = sum(process.cpu_times()[:2]), 800 // ranks
                for _ in range(count):
                    assert fetch(url, AS_PROMETHEUS).count("\ntorchmem_up{") == ranks
                costs[ranks].append(1000 * (sum(process.cpu_times()[:2]) - before) / count)
    return costs[8][1:], costs[80][1:]


def takeover_seconds(jobs):
    port = free_port()
    ranks = []
    for _ in range(6):
        ranks.append(jobs.start(WAITING, env={"TORCHMEM_PORT": port}))
        ranks[-1].told("ready")
    for _ in range(5):
        holder = next(job for job in ranks if psutil.Process(job.process.pid).net_connections("tcp"))
        ranks.remove(holder)
        holder.process.kill()
        holder.process.wait()
        began = time.monotonic()
        wait_for(lambda: try_fetch(f"http://127.0.0.1:{port}/metrics"))
        yield time.monotonic() - began


def print_fleet(jobs, log):
    targets = [f"127.0.0.1:{port}" for port in start(jobs, "replaying", log, 128, 8, gpu=False).told("ports")]
    with prometheus(jobs.folder / "prometheus", targets, "15s") as server:
        server.wait_for("count(count_over_time(torchmem_up[10m]) >= 8) == 1024", timeout=600)
        [(_, series)] = server.query('count({__name__=~"torchmem_.*"})')
        durations = [1000 * value for _, value in server.query("scrape_duration_seconds")]
        resident = psutil.Process(server.process.pid).memory_info().rss / 2**20
    print(f"1,024 ranks on 128 targets, after two minutes: {series:,.0f} series ({series / 1024:.0f} a rank),")
    print(f"  {spread(durations, 0)} ms a target, and {resident:.0f} MiB in Prometheus.")


def main():
    with workspace() as jobs:
        log = record_log(jobs)
        few, many = scrape_cpu(log)
        print_target("A scrape of 8 ranks, under 20 ms of CPU", spread(few, 1), statistics.median(few) < 20)
        ratios = [large / small for small, large in zip(few, many, strict=True)]
        print_target("Of 80, at most ten times that", spread(ratios, 1), statistics.median(ratios) <= 10)
        seconds = list(takeover_seconds(jobs))
        print_target("Another rank takes over the port within 5 s", spread(seconds, 1), max(seconds) < 5)
        print_fleet(jobs, log)


if __name__ == "__main__":
    main()
