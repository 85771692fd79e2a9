"""Print measurements as Markdown tables."""

import math
from collections.abc import Iterable, Sequence

from tabulate import tabulate


def print_table(
    header: Sequence[str], rows: Iterable[Sequence], yardstick_seconds: float | None = None
) -> None:
    """Print `rows`, with numbers rounded to three significant digits or to an integer."""
    text_rows = [list(map(_format_value, row)) for row in rows]
    alignments = ["left"] + ["right"] * (len(header) - 1)
    print(
        tabulate(text_rows, header, "pipe", colalign=alignments, disable_numparse=True), end="\n\n"
    )
    if yardstick_seconds is not None:
        print(f"Y was {1000 * yardstick_seconds:.2f} ms.\n")


def _format_value(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return ""
    decimal_count = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimal_count}f}"
