"""The entry point of the `autobid` command."""

import atexit
import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from autobid_env.base import plugins
from autobid_env.cli.collect import collect_trajectories
from autobid_env.cli.evaluate import EvaluateCommand
from autobid_env.cli.import_auctionnet import import_auctionnet
from autobid_env.cli.inspect_log import inspect_log_files
from autobid_env.cli.list_names import list_names
from autobid_env.cli.payoff import PayoffCommand
from autobid_env.cli.split import split_budget
from autobid_env.cli.tournament import TournamentCommand
from autobid_env.evaluation.executor import WorkerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("list")(list_names)
app.command("evaluate")(EvaluateCommand)
app.command("tournament")(TournamentCommand)
app.command("payoff")(PayoffCommand)
app.command("inspect")(inspect_log_files)
app.command("collect")(collect_trajectories)
app.command("import")(import_auctionnet)
app.command("split")(split_budget)
for _name, _entry_point in plugins.get_entry_points(plugins.COMMANDS).items():
    app.command(_name)(_entry_point.load())


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(version("autobid-env"))
        raise typer.Exit


@app.callback()
def parse_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Reinforcement-learning environments for ad auctions."""


def main() -> None:
    atexit.register(gc.freeze)  # The final garbage collection would take a tenth of a short run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII terminal cannot encode "±".
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError, WorkerError) as error:
        sys.exit(f"error: {error}")
