"""The examples' own commands and variables, run on this machine without a cluster."""

import os
import re

import pytest

from tests.deploy.manifests import example_pod
from tests.grafana.generated import alert_rules
from tests.support.jobs import TORCHMEM, incidents_in
from tests.support.servers import free_port, prometheus, serving, try_fetch

# It has more than 8 MiB, so its death is put down to memory.
TIGHT = {"TORCHMEM_HOST_LIMIT": "8MiB", "TORCHMEM_HOST_THRESHOLD": "off", "TORCHMEM_INTERVAL": 0.2}
KILLED_WHEN_TOLD = """
    import os, signal, probe
    probe.pause()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_sidecar_reports_the_job_and_then_its_death(deploy, jobs):
    pod, port = example_pod(deploy)["spec"], free_port()
    (sidecar,), (trainer,) = pod["initContainers"], pod["containers"]

    def here(text):
        in_folder = f"{jobs.folder}{text}" if text.startswith("/") else text
        return {"0.0.0.0": "127.0.0.1", "21400": port}.get(text, in_folder)

    for path in ["/app", *(mount["mountPath"] for mount in trainer["volumeMounts"])]:
        os.makedirs(here(path))
    os.chmod(here("/run/torchmem"), 0o2777)  # As an emptyDir is, with fsGroup.
    jobs.write(KILLED_WHEN_TOLD, "app/train.py")
    env = {variable["name"]: here(variable.get("value", "train")) for variable in trainer["env"]}
    server = jobs.torchmem(
        *map(here, sidecar["command"][1:]), env={"TORCHMEM_RUNTIME_DIR": None, "TORCHMEM_PORT": None}
    )
    job = jobs.torchmem(*map(here, trainer["command"][1:]), env=env | TIGHT)

    def served(pattern):
        return re.search(pattern, try_fetch(f"http://127.0.0.1:{port}/metrics") or "")

    server.until(lambda: served(r'torchmem_up\{.*run="train".*\} 1'), "the live job")
    job.finish(-9)
    server.until(lambda: served(r'torchmem_died_info\{.*reason="probably_memory"'), "the death")

    program, *arguments = sidecar["lifecycle"]["preStop"]["exec"]["command"][-1].partition("; ")[2].split()
    assert program == "torchmem"
    jobs.torchmem(*map(here, arguments), env={"TORCHMEM_RUNTIME_DIR": None}).finish()
    assert [incident["run"] for incident in incidents_in(here("/incidents"), "died")] == ["train"]


@pytest.fixture
def slurm(jobs):
    """The variables of a one-node allocation, with an srun that starts one task."""
    (jobs.folder / "bin").mkdir()
    (jobs.folder / "textfiles").mkdir()
    programs = {
        "srun": 'while [[ $1 == --* ]]; do shift; done; SLURM_PROCID=5 "$@"',
        "torchmem": f'exec "{TORCHMEM[0]}" "{TORCHMEM[1]}" "$@"',
    }
    for name, body in programs.items():
        jobs.write(f"#!/usr/bin/env bash\n{body}\n", f"bin/{name}").chmod(0o755)
    return {
        "PATH": f"{jobs.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "SLURM_JOB_ID": 4711,
        "SLURM_JOB_NUM_NODES": 1,
        "SLURM_SUBMIT_DIR": jobs.folder,
        "TORCHMEM_TEXTFILE": jobs.folder / "textfiles",
        **TIGHT,
    }


def test_the_slurm_job_reaches_prometheus_and_gets_a_post_mortem(deploy, jobs, slurm):
    job = jobs.command(["bash", deploy / "slurm/train.sbatch", jobs.write(KILLED_WHEN_TOLD)], env=slurm)
    only_textfiles = ["--collector.disable-defaults", "--collector.textfile"]
    arguments = [*only_textfiles, f"--collector.textfile.directory={slurm['TORCHMEM_TEXTFILE']}"]
    with (
        serving("prometheus-node-exporter", arguments, jobs.folder / "node", ready="/metrics") as (address, _),
        prometheus(jobs.folder / "prometheus", [address]) as server,
    ):
        ((labels, up),) = server.wait_for("torchmem_up")
        assert (labels["run"], labels["rank"], up) == ("4711", "5", 1)
        job.finish(128 + 9)
        assert [incident["run"] for incident in job.incidents("died")] == ["4711"]
        server.wait_for("time() - torchmem_sample_timestamp_seconds > 1")
        assert server.query(alert_rules()["TorchMemoryAgentStalled"]["expr"].replace("> 120", "> 1")) == []


def test_a_slurm_job_that_ends_well_leaves_no_file(deploy, jobs, slurm):
    script = jobs.write("import sys, probe; probe.tell('arguments', sys.argv[1:]); probe.pause()")
    job = jobs.command(["bash", deploy / "slurm/train.sbatch", script, "--lr", "1 2"], env=slurm)
    job.until(lambda: list(slurm["TORCHMEM_TEXTFILE"].glob("*.prom")), "the textfile")
    assert job.told("arguments") == ["--lr", "1 2"]
    job.finish()
    assert list(slurm["TORCHMEM_TEXTFILE"].iterdir()) == []
