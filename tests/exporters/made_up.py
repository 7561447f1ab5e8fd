"""Incidents and snapshots with chosen values, for what a real job does not readily give."""

import json

GIB = 2**30
MIB = 2**20
NOW = 1798176000.0


def frame(filename, line=1, name="f"):
    return {"filename": filename, "line": line, "name": name}


def snapshot_of(*blocks, device=0):
    """Each block is (size, frames)."""
    rows = [{"size": n, "requested_size": n, "state": "active_allocated", "frames": frames} for n, frames in blocks]
    segment = {"device": device, "address": 4096, "total_size": sum(n for n, _ in blocks), "stream": 0, "blocks": rows}
    return {"segments": [segment], "device_traces": [[]]}


def finding(**changes):
    return {
        "cause": "tensors",
        "bytes": 2 * GIB,
        "holder": "all_outputs in train()",
        "site": {"file": "/app/train.py", "line": 11, "function": "train"},
        "kept_at": {"file": "/app/train.py", "line": 13, "function": "train"},
        "kept_at_code": "all_outputs.append(out.detach())",
        "summary": "250 tensors of (2048, 1024) float32, 2.0 GiB",
        "advice": "reducing each output as you go.",
        **changes,
    }


def point(seconds_ago, used, **more):
    return {"time": NOW - seconds_ago, "pools": {"cuda:0": {"own": used, "used": used, "limit": 8 * GIB}}, **more}


def incident(**changes):
    return {
        "format": 1,
        "time": NOW,
        "trigger": "growth",
        "pool": "cuda:0",
        "run": "train",
        "rank": "0",
        "pid": 4242,
        "hostname": "node-7",
        "headline": "cuda:0 grows by 8 MiB a step.",
        "findings": [finding()],
        "holders": [{"holder": "all_outputs", "pool": "cuda:0", "cause": "tensors", "bytes": 2 * GIB, "count": 250}],
        "notes": [],
        "pools": {
            "cuda:0": {
                "own": 4 * GIB,
                "used": 4 * GIB,
                "limit": 8 * GIB,
                "split": {"tensors": 2 * GIB, "free": 6 * GIB},
            }
        },
        "samples": [point(100, GIB, phase="train"), point(25, 3 * GIB, phase="eval"), point(0, 4 * GIB, phase="eval")],
        **changes,
    }


def write_incident(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "incident.json").write_text(json.dumps(incident(**changes)))
    return folder
