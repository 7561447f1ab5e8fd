"""Tells Grafana where Prometheus and the dashboards are, as deploy/compose.yaml lays them out."""

Document = dict[str, object]

DATASOURCE_UID = "prometheus"
FOLDER = "PyTorch memory"


def datasources() -> Document:
    prometheus = {
        "name": "Prometheus",
        "uid": DATASOURCE_UID,
        "type": "prometheus",
        "access": "proxy",
        "url": "http://prometheus:9090",
        "isDefault": True,
        "jsonData": {"timeInterval": "15s"},
    }
    return {"apiVersion": 1, "datasources": [prometheus]}


def dashboard_providers() -> Document:
    provider = {"name": "torchmem", "type": "file", "folder": FOLDER, "options": {"path": "/etc/grafana/dashboards"}}
    return {"apiVersion": 1, "providers": [provider]}
