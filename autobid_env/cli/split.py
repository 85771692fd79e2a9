"""The `autobid split` command."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from autobid_env.base.input_files import check_no_overwrite
from autobid_env.base.settings import parse_pairs, parse_value
from autobid_env.cli import options
from autobid_env.io.files import atomic_write, check_output_path, expand_paths


def split_budget(
    history: Annotated[
        list[Path],
        typer.Argument(help="Spend reports with columns for date, channel, spend and conversions."),
    ],
    budget: Annotated[
        float | None, typer.Option(help="The total to split, for one day or one row's period.")
    ] = None,
    cpa: Annotated[
        float | None, typer.Option(help="The limit on total spend divided by total conversions.")
    ] = None,
    roas: Annotated[
        float | None,
        typer.Option(help="Maximize revenue, with at least this revenue per unit of spend."),
    ] = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="CHANNEL=AMOUNT", help="A lower bound. Can be repeated."),
    ] = None,
    maximum: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="CHANNEL=AMOUNT", help="An upper bound. Can be repeated."),
    ] = None,
    lock: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHANNEL[=AMOUNT]",
            help="Fix a budget, by default at the current spend. Can be repeated.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with curves, backtest and reasons."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Plot the fitted response curves as .png, .svg or .pdf."),
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(
            metavar="DAYS",
            help="The number of most recent days to fit to. Default: 90, or 26 weeks or months.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATES",
            help="Leave a date, or 2026-11-24..2026-11-30, out of the fit. Can be repeated.",
        ),
    ] = None,
    delay: Annotated[
        str | None,
        typer.Option(help="The conversion delay: a mean in hours, long-tail or next-day."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="Name the column of a role, as in spend=Kosten. Can be repeated.",
        ),
    ] = None,
    date_order: Annotated[
        str | None,
        typer.Option(
            help="The order of date fields (dmy, mdy or ymd), if the dates are ambiguous."
        ),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark (. or ,), if the numbers are ambiguous.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Recommend each channel's next budget, from spend reports."""
    from autobid_env.channels.advisor.config import AdvisorConfig
    from autobid_env.channels.advisor.plot import PLOT_SUFFIXES, save_plot
    from autobid_env.channels.advisor.recommend import recommend_budgets
    from autobid_env.cli import split_report

    config = AdvisorConfig(
        budget=budget,
        cpa=cpa,
        roas=roas,
        min_budgets=_parse_bounds("--min", minimum),
        max_budgets=_parse_bounds("--max", maximum),
        locks=_parse_bounds("--lock", lock),
        last=last,
        exclude=tuple(exclude or ()),
        delay=delay and parse_value(delay),
        columns={role: str(name) for role, name in parse_pairs(column or []).items()},
        date_order=date_order,
        decimal=decimal,
    )
    paths = expand_paths(history)
    for path, suffixes in ((plot, PLOT_SUFFIXES), (report, [".html"])):
        if path:
            check_output_path(path, suffixes)
            check_no_overwrite([path], paths)
    recommendation = recommend_budgets(paths, config)
    print((split_report.format_json if as_json else split_report.format_text)(recommendation))
    if plot:
        save_plot(recommendation, plot)
        print(f"Wrote {plot}.", file=sys.stderr)
    if report:
        subject, command = ", ".join(path.name for path in paths), ["autobid", *sys.argv[1:]]
        page = split_report.format_html(recommendation, subject, shlex.join(command))
        with atomic_write(report) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8", errors="replace")
        print(f"Wrote {report}.", file=sys.stderr)


def _parse_bounds(option: str, items: list[str] | None) -> dict[str, float | None]:
    """Parse CHANNEL=AMOUNT, where the name may contain "=". Only `--lock` needs no amount."""
    bounds: dict[str, float | None] = {}
    for item in items or ():
        name, separator, amount = item.rpartition("=")
        if separator and re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*", amount):
            bounds[name] = float(amount)
        elif option == "--lock":
            bounds[item] = None
        else:
            raise ValueError(f"{option} takes CHANNEL=AMOUNT, as in Search=1500.50, not {item!r}")
    return bounds
