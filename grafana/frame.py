"""What both dashboards have around their panels: variables, links, colours and the conversion to JSON."""

import json
from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from grafana.locations import Document
from grafana.panels import DATASOURCE, Panel, color_steps
from grafana.promql import series
from grafana.thresholds import LIMIT_SOON, NEAR_LIMIT_SHARE

TAG = "torchmem"
RUN_UID = "torchmem-run"
TARGETS = 'job=~"$job", instance=~"$instance"'

SHARE_COLORS = color_steps("text", (NEAR_LIMIT_SHARE, "red"))
TIME_LEFT_COLORS = color_steps("text", (0, "red"), (LIMIT_SOON, "orange"))


def choice(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def any_of(label: str, selector: str) -> dashboard.QueryVariable:
    everything = model.VariableOption(text="All", value="$__all")
    return choice(label, selector).multi(True).include_all(True).all_value(".+").current(everything)


def processes(scope: str = "") -> str:
    """A selector that every process has, living or dead."""
    return series("sample_timestamp_seconds", scope)


def link_to_run() -> dict[str, object]:
    """The settings that make a table's cell open its row's run and rank."""
    row = "var-run=${__data.fields.run:percentencode}&var-rank=${__data.fields.rank:percentencode}"
    url = f"/d/{RUN_UID}?${{datasource:queryparam}}&{row}&${{__url_time_range}}"
    return {"links": [{"title": "Open this rank", "url": url}]}


def new_dashboard(uid: str, title: str, description: str) -> dashboard.Dashboard:
    siblings = dashboard.DashboardLink("torchmem").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags([TAG])
        .readonly()
        .time("now-3h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings.keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(any_of("job", processes()))
        .with_variable(any_of("instance", processes('job=~"$job"')))
    )


def finish(board: dashboard.Dashboard, rows: Mapping[str, Sequence[Panel]]) -> Document:
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    document = json.loads(json.dumps(board.build(), cls=JSONEncoder))
    for number, panel_json in enumerate(document["panels"], 1):
        panel_json["id"] = number
    # The SDK adds defaults that Grafana's schema rejects: a table's old footer, and an interval variable's fields.
    for panel_json in document["panels"]:
        panel_json.get("options", {}).pop("footer", None)
    for variable in document["templating"]["list"]:
        for key in ("auto", "auto_count", "auto_min"):
            variable.pop(key, None)
    return dict(document)
