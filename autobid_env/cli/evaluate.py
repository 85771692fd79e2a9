"""The `autobid evaluate` command."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from autobid_env.base.settings import parse_value
from autobid_env.cli.comparison import ComparisonCommand
from autobid_env.evaluation.evaluate import evaluate


@dataclass
class EvaluateCommand(ComparisonCommand):
    """Score each policy against the environment's rivals, on the same episodes."""

    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,...",
            help="Evaluate at each value of a setting. Repeat it for all combinations of several.",
        ),
    ] = None
    oracle: Annotated[
        bool,
        typer.Option(
            help="Report each score as a share of the hindsight optimum. "
            "In bidding, this takes as long as about 3 rollouts."
        ),
    ] = True

    def __post_init__(self) -> None:
        sweep = _parse_sweep(self.sweep)
        self.run_comparison(partial(evaluate, oracle=self.oracle, sweep=sweep), sweep)


def _parse_sweep(arguments: list[str] | None) -> dict[str, list[Any]] | None:
    sweep = {}
    for argument in arguments or []:
        name, separator, text = map(str.strip, argument.partition("="))
        if not separator or name in sweep:
            raise ValueError(f"give --sweep once per setting, as KEY=A,B,..., not as {arguments}")
        values = parse_value(f"[{text}]")  # JSON is tried first, since it can contain commas.
        if not isinstance(values, list):
            values = list(map(parse_value, text.split(",")))
        sweep[name] = values
    return sweep or None
