"""The `autobid inspect` command."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from autobid_env.base.input_files import check_no_overwrite
from autobid_env.base.settings import to_jsonable
from autobid_env.cli import options
from autobid_env.io.files import atomic_write


def inspect_log_files(
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="LOG...", help="The log's files or globs, if not in --config."),
    ] = None,
    pairs: options.Set = None,
    config: options.Config = None,
    as_json: options.Json = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a self-contained HTML report with plots."),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE.toml", help="The starter settings. An existing file is kept."),
    ] = Path("replay.toml"),
) -> None:
    """Show how a replay reads an auction log, check it, and write starter settings."""
    from autobid_env.bidding.replay.inspection import inspect_log
    from autobid_env.cli.inspect_report import format_inspection_html, format_inspection_text

    given_settings = options.read_settings(config, pairs) | ({"log": logs} if logs else {})
    if report:
        options.check_report_path(report)
        check_no_overwrite([report], config, given_settings)
    inspection = inspect_log(given_settings)
    summary = to_jsonable(inspection.summary)
    print(json.dumps(summary, allow_nan=False) if as_json else format_inspection_text(inspection))
    if report:
        page = format_inspection_html(inspection, shlex.join(["autobid", *sys.argv[1:]]))
        _write_text(report, page)
    if summary["error"]:
        raise ValueError(summary["error"])
    if out.expanduser().exists():
        print(f"Kept the existing {out}.", file=sys.stderr)
        return
    _write_text(out, _format_starter_settings(inspection.settings, given_settings, summary))
    command = "autobid evaluate constant pacer planner --env AutoBid-Replay-v0 --config"
    print(f"Edit it, then run: {command} {shlex.quote(str(out))}", file=sys.stderr)


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}.", file=sys.stderr)


def _format_starter_settings(
    settings: dict[str, Any], given_settings: dict[str, Any], summary: dict[str, Any]
) -> str:
    import tomlkit

    document, patterns = tomlkit.document(), settings["log"]
    document.add(tomlkit.comment("Settings of AutoBid-Replay-v0; `autobid list ID` has them all."))
    patterns = patterns if isinstance(patterns, list) else [patterns]
    document["log"] = [str(Path(str(pattern)).expanduser().absolute()) for pattern in patterns]
    for name, value in settings.items():
        if name == "columns" and isinstance(value, dict):
            document[name] = tomlkit.inline_table()
            document[name].update({role: label or False for role, label in value.items()})
        elif name != "log" and value is not None:
            document[name] = value
    if settings.get("budget") != given_settings.get("budget"):
        comment = "Per episode, estimated from the log. Set your own."
        document["budget"] = tomlkit.item(settings["budget"]).comment(comment)
    has_limit = bool({"cpa", "roas"} & (settings.keys() | summary["columns"].keys()))
    is_split = "split" in settings or len(summary["days"]) < 2
    hints = {
        "cpa = 25  # The limit on cost per conversion. There is none unless you set it.": has_limit,
        'timezone = "Europe/Paris"  # Its midnight ends a day. The default is UTC.': (
            "timezone" in settings or not summary["days"]
        ),
        'split = "test"  # Play only the last fifth of the days.': is_split,
        "bid_shading = true  # Shade first-price bids.": (
            "bid_shading" in settings or summary["pricing"] == "gsp"
        ),
    }
    for hint in (hint for hint, is_unneeded in hints.items() if not is_unneeded):
        document.add(tomlkit.comment(hint))
    return tomlkit.dumps(document)
