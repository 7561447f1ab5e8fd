"""Asks a real Prometheus what Grafana would ask it."""

from tests.grafana.generated import expand

STEPS = 20


def ask(server, target, end, seconds, **chosen):
    """The rows of one of a panel's targets, or of an annotation, for the `seconds` up to `end`."""
    query = expand(target["expr"], seconds, **chosen)
    if target.get("instant"):
        return server.api("query", query=query, time=end)["result"]
    return server.api("query_range", query=query, start=end - seconds, end=end, step=seconds / STEPS)["result"]


def value(row):
    return float((row["value"] if "value" in row else row["values"][-1])[1])
