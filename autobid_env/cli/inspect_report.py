"""Lay out the result of `autobid inspect` as text, and as an HTML page with plots."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from autobid_env.bidding.replay.inspection import LogInspection
from autobid_env.bidding.replay.log.source import DAY
from autobid_env.evaluation.report.export import format_text
from autobid_env.evaluation.report.html import Section, render_page
from autobid_env.evaluation.report.tables import (
    MAX_GROUP_COUNT,
    TextTable,
    escape_control_characters,
    format_number,
)
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CALIBRATION_BIN_COUNT = 10
_PRICING_NAMES = {"gsp": "second price", "first-price": "first price"}


def format_inspection_text(inspection: LogInspection) -> str:
    return format_text(_format_caption(inspection.summary), _make_tables(inspection.summary))


def format_inspection_html(inspection: LogInspection, command: str) -> str:
    summary, sample, settings = inspection
    sections = [Section(table.title, table) for table in _make_tables(summary)]
    note = f"From a sample of {len(sample['price']):,} rows."
    sections.append(Section("Prices", None, [partial(_draw_prices, sample)], note))
    if summary["days"]:
        sections.append(Section("Traffic", None, [partial(_draw_traffic, sample, summary["days"])]))
    if "conversion" in sample:
        sections.append(Section("Calibration", None, [partial(_draw_calibration, sample)], note))
    subject = ", ".join(map(str, np.atleast_1d(settings["log"])))
    return render_page(subject, "Log", _format_caption(summary), sections, command, {})


def _format_caption(summary: Mapping[str, Any]) -> str:
    error = summary["error"]
    return f"The log cannot be replayed: {error}." if error else " ".join(summary["notes"])


def _make_tables(summary: Mapping[str, Any]) -> list[TextTable]:
    roles = [[label, role] for role, label in summary["columns"].items()]
    roles += [[label, "not used"] for label in summary["unused_columns"]]
    tables = [
        TextTable("Summary", ["measure", "value"], _list_measures(summary)),
        TextTable("Columns", ["column", "role"], roles),
    ]
    if campaigns := sorted(summary["campaigns"], key=lambda campaign: -campaign["rows"]):
        rows = [
            [
                campaign["name"],
                f"{campaign['rows']:,}",
                f"{campaign['days']:,}",
                format_number(campaign["win_rate"], ".1%"),
                format_number(campaign.get("calibration_factor", np.nan), ".3g"),
            ]
            for campaign in campaigns[:MAX_GROUP_COUNT]
        ]
        title = (
            f"Campaigns (the {len(rows)} largest)" if len(rows) < len(campaigns) else "Campaigns"
        )
        tables.append(TextTable(title, ["campaign", "rows", "days", "win rate", "factor"], rows))
    return [
        table._replace(rows=[list(map(escape_control_characters, row)) for row in table.rows])
        for table in tables
    ]


def _list_measures(summary: Mapping[str, Any]) -> list[list[str]]:
    measures = {"rows": f"{summary['rows']:,}", "campaigns": f"{len(summary['campaigns']) or 1:,}"}
    if days := summary["days"]:
        measures["days"] = f"{len(days):,}, from {days[0]['date']} to {days[-1]['date']}"
        partial_dates = [day["date"] for day in days if day["is_partial"]]
        measures["partial days"] = ", ".join(partial_dates) or "none"
    measures["pricing"] = _PRICING_NAMES.get(summary["pricing"], summary["pricing"])
    measures["win rate"] = format_number(summary["win_rate"], ".1%")
    measures["rows with no price"] = f"{summary['unknown_price_share']:.1%}"
    if quantiles := list(summary["price_quantiles"].values()):
        low, _, median, _, high = quantiles
        measures["median price"] = f"{median:.3g} (90% from {low:.3g} to {high:.3g})"
    if calibration := summary["calibration"]:
        measures["conversions"] = f"{calibration['conversions']:,.0f}"
        measures["predicted conversions"] = f"{calibration['predicted_conversions']:,.1f}"
        measures["calibration factor"] = f"{calibration['factor']:.3g}"
    return [list(item) for item in measures.items()]


def _make_figure() -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(10, 3.2))


def _draw_prices(sample: Mapping[str, Array]) -> Figure:
    """Draw cumulative distributions, since a fixed floor would flatten a histogram."""
    axes = (figure := _make_figure()).subplots()
    percentiles = np.linspace(0, 100, 201)
    for role in ("price", "bid", "floor"):
        if role in sample and (amounts := sample[role][sample[role] > 0]).size:
            quantiles = np.percentile(amounts, percentiles, method="lower")
            axes.plot(quantiles, percentiles, label=f"logged {role}")
    axes.set(xscale="log", xlabel="amount per impression, where above 0", ylabel="% at or below")
    axes.xaxis.set_major_formatter("{x:g}")  # The default labels need math text, which is off.
    axes.xaxis.set_minor_formatter("")
    if axes.lines:
        axes.legend(frameon=False)
    return figure


def _draw_traffic(sample: Mapping[str, Array], days: list[dict[str, Any]]) -> Figure:
    hour_axes, day_axes = (figure := _make_figure()).subplots(1, 2)
    counts = np.bincount(sample["time"] % DAY * 24 // DAY, sample.get("weight"), 24)
    hour_axes.bar(np.arange(24), 100 * counts / counts.sum(), align="edge")
    hour_axes.set(xlabel="hour of the day", ylabel="% of auctions")
    day_axes.bar(
        np.array([day["date"] for day in days], "datetime64[D]"),
        [day["rows"] for day in days],
        color=["0.7" if day["is_partial"] else "C0" for day in days],
    )
    day_axes.set(xlabel="day (partial days are gray)", ylabel="rows")
    day_axes.tick_params(axis="x", labelrotation=30)
    return figure


def _draw_calibration(sample: Mapping[str, Array]) -> Figure:
    """Draw the observed rate against the predicted one, in quantile bins of the prediction."""
    axes = (figure := _make_figure()).subplots()
    has_outcome = ~np.isnan(sample["conversion"])
    values, conversions = sample["value"][has_outcome], sample["conversion"][has_outcome]
    bins = np.argsort(np.argsort(values)) * CALIBRATION_BIN_COUNT // max(len(values), 1)
    weights = sample["weight"][has_outcome] if "weight" in sample else np.ones(len(values))
    predicted, observed = (
        divide_or_nan(np.bincount(bins, weights * terms), np.bincount(bins, weights))
        for terms in (values, conversions)
    )
    axes.plot(predicted, observed, "o-")
    axes.axline((0, 0), slope=1, color="0.7")
    axes.set(xlabel="predicted rate (the gray line is perfect calibration)", ylabel="observed rate")
    return figure
