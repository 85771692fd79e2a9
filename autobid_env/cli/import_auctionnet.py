"""The `autobid import` command."""

from functools import partial
from typing import Annotated

import typer

from autobid_env.cli import options


def import_auctionnet(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="The CSV files to read, plain or as .gz or .zip. Globs are expanded.",
        ),
    ],
    out: options.Out,
    as_json: options.Json = False,
) -> None:
    """Convert AuctionNet's raw logs or trajectory CSVs to a trajectory file."""
    from autobid_env import data

    options.print_write_summary(
        partial(data.import_auctionnet, files, out, progress=True), out, as_json
    )
