import re
import sys

import pytest

from agent.leaks.memray_lines import record_lines
from tests.support.jobs import incidents_in

LEAKING = """
    import agent, probe, time
    {before}
    handle = agent.start(interval=0.05, growth_window=3)
    kept, began = [], time.monotonic()
    def leak():
        while len(kept) < 50 * (time.monotonic() - began):
            kept.append(bytearray(b"x") * 2**19)
        time.sleep(0.02)
"""


def first_finding(jobs, source, before=""):
    return jobs.run(LEAKING.format(before=before) + source).incidents("growth")[0]["findings"][0]


def test_a_job_that_ends_in_mid_investigation_is_not_sent_to_a_native_profiler(jobs):
    found = first_finding(
        jobs,
        """
    from agent.leaks.investigation import Investigation
    Investigation._gap = lambda *_: 1000
    probe.until(lambda: probe.metric(handle, "pool_growth_bytes_per_second"), leak)
    """,
    )
    assert (found["cause"], found["holder"]) == ("unknown", None)
    assert "the job ended before its variables were compared" in found["summary"]
    assert "a longer run" in found["advice"]


@pytest.mark.parametrize("looks_before", [1, 2])
def test_what_is_built_between_two_looks_is_not_taken_for_what_grows(jobs, looks_before):
    found = first_finding(
        jobs,
        f"""
    from agent.leaks.census_series import CensusSeries
    looks, add = [], CensusSeries._add
    def add_and_wait(*given):
        looks.append(add(*given))
        probe.until(lambda: len(looks) != {looks_before} or "parts" in globals())
    CensusSeries._add = add_and_wait
    probe.until(lambda: len(looks) == {looks_before}, leak)
    loaded, kept = kept, None
    parts = {{"loaded": loaded, "log": [], "name": "service"}}
    def serve():
        while len(parts["loaded"]) + len(parts["log"]) < 50 * (time.monotonic() - began):
            parts["log"].append(bytearray(b"x") * 2**19)
        time.sleep(0.02)
    del loaded
    probe.until(lambda: probe.incidents("growth"), serve)
    """,
    )
    assert found["holder"] == "train.parts['log']"


@pytest.mark.full
def test_graphs_compiled_while_memory_grows_are_counted(jobs):
    found = first_finding(
        jobs,
        """
    def leak_and_compile():
        leak()
        double(torch.ones(len(kept)))
    probe.until(lambda: probe.metric(handle, "finding_info"), leak_and_compile)
    """,
        before="import torch; from torch._dynamo import config; "
        "config.cache_size_limit = config.accumulated_cache_size_limit = 10**4; "
        "double = torch.compile(lambda x: 2 * x, backend='eager', dynamic=False); double(torch.ones(1))",
    )
    assert re.search(r"torch.compile made \d+ more graphs? meanwhile", found["summary"])


def test_growth_that_is_confirmed_while_another_incident_is_written_is_still_reported(jobs):
    job = jobs.run(
        LEAKING.format(before="import threading; from agent.incidents import files")
        + """
    save, may_save = files.save, threading.Event()
    files.save = lambda *given: may_save.wait(90) and save(*given)
    (asker := threading.Thread(target=agent.snapshot)).start()
    from agent.incidents.requests import GrowthRequest
    made, make = [], GrowthRequest.__init__
    GrowthRequest.__init__ = lambda *given: made.append(given[1]) or make(*given)
    probe.until(lambda: made, leak)
    assert not probe.incidents()
    may_save.set()
    probe.until(lambda: probe.incidents("growth"))
    """
    )
    assert [incident["trigger"] for incident in job.incidents()] == ["manual", "growth"]
    assert job.incidents("growth")[0]["findings"][0]["holder"] == "train.kept"


def test_a_buffer_with_a_bound_is_growth_only_if_it_will_not_fit(jobs):
    source = """
        import agent, collections, os, probe, time
        from agent.leaks.detect.watch import PoolWatch
        expected, expect = [], PoolWatch.expect
        PoolWatch.expect = lambda watch, level: expected.append(level) or expect(watch, level)
        handle = agent.start(interval=0.05, growth_window=3, host_limit="4GiB", dir=f"torchmem{os.environ['BOUND']}")
        kept, began, rates = collections.deque(maxlen=int(os.environ["BOUND"])), time.monotonic(), []
        def fill():
            while len(kept) < 50 * (time.monotonic() - began):
                kept.append(os.urandom(2**18))
            time.sleep(0.02)
        def is_judged():
            rates.append(probe.metric(handle, "pool_growth_bytes_per_second"))
            return expected or probe.metric(handle, "finding_info")
        probe.until(is_judged, fill)
        probe.wait_samples(handle)
        is_judged()
        probe.tell("was exported", any(rates))
    """
    fits, too_large = (jobs.start(source, f"{bound}.py", env={"BOUND": bound}) for bound in (8000, 20_000))
    assert [job.finish().told("was exported") for job in (fits, too_large)] == [False, True]
    assert not incidents_in(jobs.folder / "torchmem8000")
    assert "8000.kept is filling, and will hold about 2.0 GiB when full, which fits on the host" in fits.stderr
    assert incidents_in(jobs.folder / "torchmem20000")[0]["findings"][0]["advice"].startswith("a lower bound")


def test_a_leak_that_kills_before_it_is_confirmed_has_its_holder_in_the_post_mortem(jobs):
    """With the default options. The job stops short of its limit until the look has reached the flight log."""
    jobs.run(
        """
        import agent, os, pathlib, probe, psutil, time
        agent.start(host_limit="450MiB", host_threshold=None)
        frames, began = [], time.monotonic()
        def leak():
            while len(frames) < 20 * (time.monotonic() - began) and psutil.Process().memory_info().rss < 420 * 2**20:
                frames.append(os.urandom(2**20))
            time.sleep(0.02)
        logs = pathlib.Path(os.environ["TORCHMEM_RUNTIME_DIR"])
        probe.until(lambda: any(b"train.frames" in log.read_bytes() for log in logs.rglob("*.jsonl")), leak)
        assert not probe.incidents()
        os.kill(os.getpid(), 9)
        """,
        status=-9,
    )
    jobs.torchmem("postmortem").finish()
    [death] = incidents_in(jobs.folder / "torchmem", "died")
    assert death["findings"][0]["holder"] == "train.frames"


def test_a_devices_leak_brings_no_incident_for_the_host_that_its_graph_fills_too(jobs):
    job = jobs.run(
        """
        import agent, probe, time, torch
        from agent.leaks.investigation import Investigation
        ended, run = set(), Investigation.run
        Investigation.run = lambda self: (run(self), ended.add(self._name))
        weight, total = torch.ones(2**15, device="cuda", requires_grad=True), 0
        agent.start(interval=0.05, growth_window=3)
        steps, began = 0, time.monotonic()
        def step():
            global total, steps
            while steps < 100 * (time.monotonic() - began):
                total, steps = total + weight.exp().sum(), steps + 1
                for _ in range(20):
                    total = total + 1
            time.sleep(0.02)
        probe.until(lambda: ended == {"host", "cuda:0"}, step)
        agent.stop()
        import os; os._exit(0)  # So long a graph overflows the stack when it is freed.
        """,
        gpu=True,
    )
    [incident] = job.incidents("growth")
    assert (incident["pool"], incident["findings"][0]["holder"]) == ("cuda:0", "train.total")


def test_native_without_memray_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    lines, note = record_lines(2**20, bool)
    assert (lines, "memray is not installed" in note) == ([], True)
