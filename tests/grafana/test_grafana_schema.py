"""The dashboards against Grafana's own npm packages."""

import copy
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.grafana.generated import DASHBOARDS, panel, panels
from tests.support.programs import require

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("big-fleet")]

TSC = "node_modules/typescript/bin/tsc --noEmit --strict --skipLibCheck --module esnext --moduleResolution bundler"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parent / "node", tmp_path_factory.mktemp("npm") / "node")
    subprocess.run([require("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


def custom_settings(each):
    """The panel's own `custom`, and each override of a part of it."""
    config = each["fieldConfig"]
    changes = [change for override in config["overrides"] for change in override["properties"]]
    overridden = [{c["id"].removeprefix("custom."): c["value"]} for c in changes if c["id"].startswith("custom.")]
    return [custom for custom in [config["defaults"].get("custom"), *overridden] if custom]


def type_errors(project, board):
    literals = [("Dashboard", board)]
    for each in panels(board):
        literals.append((f"Options['{each['type']}']", each["options"]))
        literals += [(f"Custom['{each['type']}']", custom) for custom in custom_settings(each)]
    lines = [f"const value{i}: {kind} = {json.dumps(item, indent=1)};" for i, (kind, item) in enumerate(literals)]
    (project / "check.ts").write_text("\n".join(['import type { Custom, Dashboard, Options } from "./types";', *lines]))
    result = subprocess.run([require("node"), *TSC.split(), "check.ts"], cwd=project, capture_output=True, text=True)
    return result.returncode and result.stdout + result.stderr


def grafana_data(project, **request):
    command = [require("node"), project / "grafana_data.cjs"]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


@pytest.mark.parametrize("board", ["fleet", "run"])
def test_the_json_has_grafanas_types(project, board):
    assert not (errors := type_errors(project, DASHBOARDS[board])), errors


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda first: first.update(descripton="x"), "descripton"),
        (lambda first: first["options"].update(graphMode="nothing"), "nothing"),
        (lambda first: first["options"].update(wideLayuot=True), "wideLayuot"),
    ],
)
def test_the_types_catch_planted_faults(project, fault, named):
    board = copy.deepcopy(DASHBOARDS["fleet"])
    fault(panels(board)[0])
    assert named in type_errors(project, board)


def test_grafana_knows_every_unit(project):
    configs = [each["fieldConfig"] for board in DASHBOARDS.values() for each in panels(board)]
    changes = [change for config in configs for override in config["overrides"] for change in override["properties"]]
    used = {config["defaults"]["unit"] for config in configs} | {c["value"] for c in changes if c["id"] == "unit"}
    assert used - set(grafana_data(project, command="units")) == set()


def as_table(rows, value_name):
    """The fields that the Prometheus data source makes of an instant query."""
    labels = sorted({name for row in rows for name in row["metric"]})
    return [
        {"name": "Time", "type": "time", "values": [row["value"][0] * 1000 for row in rows]},
        *({"name": name, "type": "string", "values": [row["metric"].get(name, "") for row in rows]} for name in labels),
        {"name": value_name, "type": "number", "values": [float(row["value"][1]) for row in rows]},
    ]


def shown_rows(project, fleet, table):
    targets = table["targets"]
    tables = [as_table(fleet.ask(t), f"Value #{t['refId']}" if len(targets) > 1 else "Value") for t in targets]
    (columns,) = grafana_data(project, command="transform", tables=tables, transformations=table["transformations"])
    names, values = zip(*columns, strict=True)
    return list(names), list(zip(*values, strict=True))


def test_grafanas_transformations_give_one_row_for_each_pool(project, fleet):
    names, rows = shown_rows(project, fleet, panel("run", "All ranks"))
    assert names == ["run", "rank", "instance", "pool", "share of limit", "own use", "limit", "growth", "time left"]
    assert len(rows) == 2048
    assert ("big", "777", "node97", "cuda:1", 0.95, 95 * 2**30, 100 * 2**30, 2**20, 5120) in rows


def test_grafanas_transformations_order_and_name_the_fleets_columns(project, fleet):
    names, rows = shown_rows(project, fleet, panel("fleet", "Nearest to the limit"))
    assert names == ["run", "rank", "pool", "share of limit", "cause", "holder", "site"]
    assert ("big", "777", "cuda:1", 0.95, "tensors", "outputs", "a.py:1") in rows
