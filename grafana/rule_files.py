"""The alerts in the three forms that are deployed."""

from grafana.alerts import ALERTS, VALUE, Alert
from grafana.locations import DATASOURCE_UID, FOLDER, Document
from grafana.promql import duration
from grafana.thresholds import EVALUATION_INTERVAL, EVENT_WINDOW

GROUP = "torchmem"
RUNBOOK = "docs/runbook.md"  # Set it to where your team reads that page, and the alerts link there.


def annotations(alert: Alert, value: str) -> dict[str, str]:
    return {
        "summary": alert.summary,
        "description": alert.description.replace(VALUE, value),
        "runbook_url" if "://" in RUNBOOK else "runbook": f"{RUNBOOK}#{alert.name.lower()}",
    }


def prometheus_rule(alert: Alert) -> Document:
    return {
        "alert": alert.name,
        "expr": alert.expression,
        "for": duration(alert.pending_seconds),
        "labels": {"severity": alert.severity},
        "annotations": annotations(alert, VALUE),
    }


def prometheus_rules() -> Document:
    rules = [prometheus_rule(alert) for alert in ALERTS]
    return {"groups": [{"name": GROUP, "interval": duration(EVALUATION_INTERVAL), "rules": rules}]}


def operator_rules() -> Document:
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": GROUP},
        "spec": prometheus_rules(),
    }


def grafana_steps(alert: Alert) -> list[Document]:
    query: Document = {
        "refId": "A",
        "datasourceUid": DATASOURCE_UID,
        "relativeTimeRange": {"from": EVENT_WINDOW, "to": 0},
        "model": {"refId": "A", "instant": True, "range": False, "expr": alert.expression},
    }
    # As in Prometheus, every row that the query returns fires, also one whose value is 0.
    condition: Document = {
        "refId": "B",
        "datasourceUid": "__expr__",
        "model": {"refId": "B", "type": "math", "expression": "is_number($A)"},
    }
    return [query, condition]


def grafana_rule(alert: Alert) -> Document:
    return {
        "uid": alert.name,
        "title": alert.name,
        "condition": "B",
        "for": duration(alert.pending_seconds),
        "noDataState": "OK",  # The query is empty when all is well.
        "execErrState": "Error",
        "labels": {"severity": alert.severity},
        "annotations": annotations(alert, "$values.A.Value"),
        "data": grafana_steps(alert),
    }


def grafana_rules() -> Document:
    rules = [grafana_rule(alert) for alert in ALERTS]
    group = {"name": GROUP, "folder": FOLDER, "interval": duration(EVALUATION_INTERVAL), "rules": rules}
    return {"apiVersion": 1, "groups": [group]}
