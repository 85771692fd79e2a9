"""The options and output that the commands `evaluate`, `tournament` and `payoff` share."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from autobid_env.base.input_files import check_no_overwrite
from autobid_env.cli import options
from autobid_env.evaluation.report.export import check_export_path
from autobid_env.evaluation.results import Table


@dataclass
class PolicyCommand:
    """Typer turns the fields into options. A subclass runs the command in `__post_init__`."""

    policies: Annotated[list[str], options.POLICIES]
    env: options.Env = "AutoBid-v0"
    episodes: options.Episodes = None
    seed: options.Seed = 0
    validation: Annotated[
        bool,
        typer.Option(
            "--validation",
            help="Use the validation episodes, so that tuning does not bias the evaluation.",
        ),
    ] = False
    pairs: options.Set = None
    config: options.Config = None
    workers: options.Workers = 1
    ray: options.Ray = None
    device: options.Device = None
    as_json: options.Json = False

    def run_policies[T](self, compare: Callable[..., T], settings: dict[str, Any]) -> T:
        """Call `compare`, which has the signature of `evaluate`, with these options."""
        run = partial(
            compare,
            self.policies,
            self.env,
            self.episodes,
            seed=self.seed,
            purpose="validation" if self.validation else "evaluation",
            workers=self.workers,
            ray=self.ray,
            progress=True,
            **settings,
        )
        return options.run_timed(run)


@dataclass
class ComparisonCommand(PolicyCommand):
    """A command whose result is a `Table`, which it can also write to files."""

    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Write a self-contained HTML report with the tables and plots.",
        ),
    ] = None
    export: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Write the tables as .csv, .md, .tex or .json. Can be repeated."
        ),
    ] = None

    def run_comparison(self, compare: Callable[..., Table], sweep: Any = None) -> None:
        """Validate the output paths, call `compare`, print its table and write the output files."""
        if self.report:
            options.check_report_path(self.report)
        for path in self.export or []:
            check_export_path(path)
        paths = [path for path in [self.report, *(self.export or [])] if path]
        settings = options.read_env_settings(self.env, self.config, self.pairs, self.device)
        check_no_overwrite(paths, self.policies, self.config, settings, sweep)
        table = self.run_policies(compare, settings)
        table.command = shlex.join(["autobid", *sys.argv[1:]])
        print(table.to_json() if self.as_json else table)
        for path in paths:
            table.save(path)
            print(f"Wrote {path}.", file=sys.stderr)
