from agent.exporters.verdict import verdict
from tests.exporters.made_up import MIB, finding, incident


def test_a_full_finding():
    assert verdict(incident(), "torchmem/train/1/report.html").splitlines() == [
        "cuda:0 grows by 8 MiB a step.",
        "  held by    all_outputs in train(): 250 tensors of (2048, 1024) float32, 2.0 GiB",
        "  kept at    train.py:13   all_outputs.append(out.detach())",
        "  allocated  train.py:11",
        "  try        reducing each output as you go.",
        "  report     torchmem/train/1/report.html",
    ]


def test_what_is_unknown_has_no_row():
    bare = finding(holder=None, site=None, kept_at=None, bytes=None, summary="a neighbour holds it", advice="")
    assert verdict(incident(findings=[bare])).splitlines()[1:] == ["  cause      a neighbour holds it"]
    assert verdict(incident(findings=[])) == "cuda:0 grows by 8 MiB a step."


def test_further_findings_take_a_line_each_and_are_counted_beyond_three():
    further = [finding(holder=f"cache{i}", summary="12 tensors", bytes=64 * MIB) for i in range(5)]
    assert verdict(incident(findings=[finding(), *further])).splitlines()[5:] == [
        *(f"  also       cache{i}: 12 tensors (64.0 MiB, train.py:13)" for i in range(3)),
        "  also       2 more, in incident.json",
    ]


def test_names_from_the_job_cannot_drive_the_terminal():
    hostile = "\x1b[2J\n\udcff"
    text = verdict(incident(headline=hostile, findings=[finding(holder=hostile)] * 2), hostile)
    assert text.count(r"\x1b[2J\n\udcff") == 4
    assert all(line.isprintable() for line in text.split("\n"))
