"""Grafana's provisioning formats. Grafana drops a misspelt key silently, so these allow no key that they don't list."""

TEXT = {"type": "string", "minLength": 1}
FLAG = {"type": "boolean"}
UID = {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,40}$"}
DURATION = {"type": "string", "pattern": r"^\d+[smh]$"}
WHOLE_TICKS = {"type": "string", "pattern": r"^([1-9]\d*0s|[1-9]\d*[mh])$"}
UNEXPANDED = {**TEXT, "pattern": r"^[^$]*$"}  # Grafana reads $NAME in these fields from its environment.


def exactly(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(item):
    return {"type": "array", "items": item, "minItems": 1}


def one_of(*values):
    return {"enum": list(values)}


DATASOURCES = exactly(
    apiVersion=one_of(1),
    datasources=list_of(
        exactly(
            name=UNEXPANDED,
            uid=UID,
            type=one_of("prometheus"),
            access=one_of("proxy"),
            url=UNEXPANDED,
            isDefault=FLAG,
            jsonData=exactly(timeInterval=DURATION),
        )
    ),
)

PROVIDERS = exactly(
    apiVersion=one_of(1),
    providers=list_of(
        exactly(name=UNEXPANDED, type=one_of("file"), folder=UNEXPANDED, options=exactly(path=UNEXPANDED))
    ),
)

QUERY = exactly(
    refId=one_of("A"),
    datasourceUid=UID,
    relativeTimeRange=exactly(**{"from": {"type": "integer", "minimum": 1}, "to": one_of(0)}),
    model=exactly(refId=one_of("A"), instant=one_of(True), range=one_of(False), expr=TEXT),
)

CONDITION = exactly(
    refId=one_of("B"),
    datasourceUid=one_of("__expr__"),
    model=exactly(refId=one_of("B"), type=one_of("math"), expression=TEXT),
)

RULE = exactly(
    uid=UID,
    title={**UNEXPANDED, "maxLength": 190},
    condition=one_of("B"),
    noDataState=one_of("NoData", "Alerting", "OK"),
    execErrState=one_of("Alerting", "Error", "OK"),
    labels=exactly(severity=one_of("critical", "warning", "info")),
    annotations={"type": "object", "required": ["summary", "description"], "additionalProperties": TEXT},
    data={"type": "array", "prefixItems": [QUERY, CONDITION], "minItems": 2, "maxItems": 2},
    **{"for": DURATION},
)

ALERTING = exactly(
    apiVersion=one_of(1),
    groups=list_of(exactly(name=UNEXPANDED, folder=UNEXPANDED, interval=WHOLE_TICKS, rules=list_of(RULE))),
)
