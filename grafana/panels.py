"""The three kinds of panel in use, with defaults that the SDK leaves empty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")

Panel = stat.Panel | table.Panel | timeseries.Panel


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    expression: str
    colors: dashboard.ThresholdsConfig | None = None


def settings(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=key, value=value) for key, value in values.items()]


def color_steps(base: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(color=base), *(model.Threshold(value, color) for value, color in steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def query(index: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(DATASOURCE).expr(expression)


def number(title: str, description: str, unit: str, expression: str) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit(unit)
        .with_target(query(0, expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(color_steps("text"))
        .no_value("none")
        .span(4)
        .height(4)
    )


def chart(title: str, description: str, unit: str, lines: Sequence[tuple[str, str]]) -> timeseries.Panel:
    """Each of `lines` is a legend and its query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit(unit)
        .targets([query(i, expression).range().legend_format(name) for i, (name, expression) in enumerate(lines)])
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(tooltip)
        .show_points(style.VisibilityMode.NEVER)
        .axis_soft_min(0)
        .span(12)
        .height(8)
    )


def listing(
    title: str, description: str, layout: Sequence[str | Column], sort_by: str, descending: bool = True
) -> table.Panel:
    """`layout` is the labels and the queries' values, left to right. Rows join on the labels that all queries have."""
    columns = [item for item in layout if isinstance(item, Column)]
    panel = (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit("none")
        .targets([query(i, c.expression).instant().format(PromQueryFormat.TABLE) for i, c in enumerate(columns)])
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(arrangement(layout, columns))
        .sort_by([common.TableSortByFieldState().display_name(sort_by).desc(descending)])
        .span(24)
        .height(8)
    )
    for column in columns:
        panel.override_by_name(column.title, column_settings(column))
    return panel


def arrangement(layout: Sequence[str | Column], columns: Sequence[Column]) -> model.DataTransformerConfig:
    # Grafana calls the value's field "Value" when a single query answers.
    fields = {column.title: [f"Value #{letter}"] for letter, column in zip(ascii_uppercase, columns, strict=False)}
    fields[columns[0].title].append("Value")
    order = [name for item in layout for name in ([item] if isinstance(item, str) else fields[item.title])]
    options = {
        "excludeByName": {"Time": True},
        "indexByName": {name: position for position, name in enumerate(order)},
        "renameByName": {name: title for title, names in fields.items() for name in names},
    }
    return model.DataTransformerConfig(id_val="organize", options=options)


def column_settings(column: Column) -> list[model.DynamicConfigValue]:
    if column.colors is None:
        return settings({"unit": column.unit})
    colored = {"thresholds": column.colors.build(), "custom.cellOptions": {"type": "color-text"}}
    return settings({"unit": column.unit, **colored})
