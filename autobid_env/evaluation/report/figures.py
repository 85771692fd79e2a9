"""The HTML report of an evaluation or a tournament, and its figures."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from autobid_env.base.metrics import MetricTarget
from autobid_env.base.plots import draw_panel
from autobid_env.base.seeds import format_seeds
from autobid_env.evaluation.report.html import Section, draw_bar_chart, render_page, shorten_name
from autobid_env.evaluation.report.protocols import RowData, TableData
from autobid_env.evaluation.report.tables import (
    format_caption,
    make_text_tables,
    split_by_sweep_value,
)
from autobid_env.utils.numeric import divide_or_nan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEGEND_COLUMN_COUNT = 4


def format_html(table: TableData) -> str:
    rows_by_suffix, episode_unit = split_by_sweep_value(table), table.config.words[0]
    figures = [partial(_draw_ranking, table, rows_by_suffix.values())]
    if table.config.limit:
        figures.append(partial(_draw_trade_off, table, table.config.limit))
    main_table, *other_tables = make_text_tables(table)
    sections = [Section(main_table.title, main_table, figures)]
    sections += [Section(text_table.title, text_table) for text_table in other_tables]
    note = f"Each line pools all the {episode_unit}s and seats of a policy."
    for suffix, rows in rows_by_suffix.items():
        figure = partial(_draw_time_series, table, rows)
        sections.append(Section(f"Over the {episode_unit}{suffix}", None, [figure], note))
    metadata = {
        "Settings": table.given or "the defaults",
        "Seeds": f"{table.seed}, which gives the {episode_unit}s with {format_seeds(table.seeds)}",
        "Protocol": f"{table.protocol}. Scores compare only within one protocol.",
    }
    heading = "Tournament" if table.market else "Evaluation"
    return render_page(table.env, heading, format_caption(table), sections, table.command, metadata)


def _format_plot_label(row: RowData) -> str:
    """Omit the names of several swept settings, which would get their values elided."""
    if len(row.swept) < 2:
        return row.label
    return ", ".join([row.policy, *map(str, row.swept.values())])


def _draw_ranking(table: TableData, row_groups: Iterable[list[RowData]]) -> Figure:
    """Draw one bar per row, best first. A policy has the same color as in the time series."""
    objective = table.config.objective
    bars = [
        (_format_plot_label(row), row.estimate(objective), f"C{index}")
        for rows in row_groups
        for index, row in sorted(enumerate(rows), key=lambda pair: -pair[1].means[objective])
    ]
    return draw_bar_chart(bars, table.config.metrics[objective].label)


def _draw_trade_off(table: TableData, target: MetricTarget) -> Figure:
    """Draw the objective against the target's metric, with the intervals of both."""
    from matplotlib.figure import Figure

    figure, config = Figure(figsize=(10, 4)), table.config
    axes, names = figure.subplots(), list(dict.fromkeys(row.policy for row in table))
    axes.axvspan(target.target - target.tolerance, target.target + target.tolerance, color="0.9")
    for row in table:
        x, y = row.estimate(target.metric), row.estimate(config.objective)
        color = f"C{names.index(row.policy)}"
        axes.plot([x.low, x.high], [y.mean] * 2, [x.mean] * 2, [y.low, y.high], color=color)
        axes.plot(x.mean, y.mean, "x" if row.missed_target else "o", color=color)
        label = shorten_name(_format_plot_label(row))
        axes.annotate(label, (x.mean, y.mean), (6, 4), textcoords="offset points")
    axes.set_xlabel(f"{config.metrics[target.metric].label}; the band meets the target")
    axes.set_ylabel(config.metrics[config.objective].label)
    axes.margins(0.15)
    return figure


def _draw_time_series(table: TableData, rows: list[RowData]) -> Figure:
    """Draw the problem's panels in two columns, with one line for each of `rows`."""
    from matplotlib.figure import Figure

    panels = table.config.panels
    panel_row_count, legend_row_count = -(-len(panels) // 2), -(-len(rows) // LEGEND_COLUMN_COUNT)
    figure = Figure(figsize=(10, 2.8 * panel_row_count + 0.25 * legend_row_count))
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(panel_row_count, 2, index + 1)
        series = {row.policy: divide_or_nan(*row.course[index, 0]) for row in rows}
        draw_panel(axes, panel, series, divide_or_nan(*rows[0].course[index, 1]))
        axes.set_xlabel(table.config.words[1])
    figure.legend(
        axes.lines[: len(rows)],
        [shorten_name(row.policy) for row in rows],
        loc="outside upper center",
        ncols=LEGEND_COLUMN_COUNT,
        frameon=False,
    )
    return figure
