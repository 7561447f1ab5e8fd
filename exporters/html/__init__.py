"""report.html: one file that works offline."""

from collections.abc import Mapping
from typing import Any

from ..model import Incident
from ..verdict import verdict


def render(incident: Incident, snapshot: Mapping[str, Any] | None) -> str:
    import jinja2

    page = jinja2.Template('<!doctype html><meta charset="utf-8"><pre>{{ text }}</pre>', autoescape=True)
    return str(page.render(text=verdict(incident)))
