"""Time every environment, interface and command, and check the targets. Use an idle machine."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.inputs import enter_temporary_directory
from benchmarks.speed import (
    batch_controller,
    commands,
    day,
    first_runs,
    interfaces,
    sizes,
    two_cores,
)
from benchmarks.speed.harness import Harness
from benchmarks.tables import print_table

SUITES = {
    "day": day,
    "sizes": sizes,
    "interfaces": interfaces,
    "commands": commands,
    "first-runs": first_runs,
    "two-cores": two_cores,
    "batch-controller": batch_controller,
}
"""Each module's `run_suite` prints its tables and records its targets."""

Checkout = Annotated[Path | None, typer.Option(exists=True, help="A checkout to compare with.")]


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=", ".join(SUITES))] = None,
    auctionnet: Checkout = None,
    rlbidder: Checkout = None,
    released: Annotated[
        Path | None, typer.Option(exists=True, help="A checkout of 76fd1d4.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Use more rounds on a noisy machine.")] = 30,
):
    """Print the Markdown tables that docs/results/performance.md summarizes."""
    if unknown_names := set(suites or ()) - SUITES.keys():
        raise typer.BadParameter(f"unknown suite {min(unknown_names)!r}: use {', '.join(SUITES)}")
    checkouts = {"AuctionNet": auctionnet, "rlbidder": rlbidder}
    harness = Harness(rounds, {name: path.resolve() for name, path in checkouts.items() if path})
    harness.released_checkout = released and released.resolve()
    with enter_temporary_directory():
        for name in suites or SUITES:
            print(f"## {name}\n", flush=True)
            SUITES[name].run_suite(harness)
    if harness.target_rows:
        print("## targets\n")
        print_table(["target", "value", "worst case", "status"], harness.target_rows)


if __name__ == "__main__":
    typer.run(main)
