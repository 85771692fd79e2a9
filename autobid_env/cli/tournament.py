"""The `autobid tournament` command."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from autobid_env.cli.comparison import ComparisonCommand
from autobid_env.evaluation.tournament import tournament


@dataclass
class TournamentCommand(ComparisonCommand):
    """Rank policies that share all seats of one market. The seats rotate between episodes."""

    oracle: Annotated[
        bool,
        typer.Option(
            help="Report what one seat would gain with hindsight: its regret, not exploitability. "
            "In bidding, this takes as long as about 3 rollouts."
        ),
    ] = False

    def __post_init__(self) -> None:
        self.run_comparison(partial(tournament, oracle=self.oracle))
