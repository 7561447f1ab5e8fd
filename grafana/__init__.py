"""Generates the dashboards, the alert rules and their provisioning. `python -m grafana` rewrites the files."""
