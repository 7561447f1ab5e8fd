"""top, snapshot and doctor."""

from agent.cli.top import history_line

JOB = """
    import agent, probe
    handle = agent.start(interval=0.05, run="[red]\\x1b[2Jrun")
    kept = bytearray(b"x") * 2**26
    probe.wait_samples(handle, 4)
    probe.tell("ready")
    probe.pause()
"""


def test_snapshot_asks_the_agent_and_top_shows_the_finding(jobs):
    job = jobs.start(JOB)
    job.told("ready")
    folder = jobs.torchmem("snapshot", job.process.pid, "--reason", "why not").finish().stdout.strip()
    [incident] = job.incidents()
    assert (str(incident["path"]), incident["reason"]) == (folder, "why not")
    screen = job.until(lambda: "held by" in (out := jobs.torchmem("top", "--once").finish().stdout) and out)
    assert f"pid {job.process.pid} host: held by train.kept" in screen
    assert r"[red]\x1b[2Jrun" in screen
    assert f"These have one: {job.process.pid}" in jobs.torchmem("snapshot", 1).finish(2).stderr


def test_top_with_nothing_running(jobs):
    assert "No agent runs" in jobs.torchmem("top", "--once").finish().stdout


def test_a_history_line_shows_a_rise_and_not_noise():
    def line(values):
        return history_line([{"pools": {"host": {"own": value}}} for value in values], "host", 8)

    assert line([n * 2**30 for n in range(8)]) == "▁▂▃▄▅▆▇█"
    assert line([2**30 + n % 3 * 4096 for n in range(80)]) == "▁" * 8


def test_doctor_says_what_works_and_why_the_rest_does_not(jobs):
    job = jobs.torchmem("doctor", gpu="simulated", env={"SIMGPU_NVML_ERROR": 4}).finish(1)
    rows = {line.split()[0]: line.split(None, 2)[1:] for line in job.stdout.splitlines()}
    assert rows["cuda"] == ["ok", "cuda:0 (8.0 GiB); native allocator"]
    assert rows["nvml"] == ["FAILS", "Insufficient Permissions"]
    assert (rows["mps"][0], rows["cgroup"][0]) == ("absent", "ok")
