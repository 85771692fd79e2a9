"""Convert AuctionNet's trajectory CSVs, in which each state is the text of a Python tuple."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from autobid_env.bidding.observations import AUCTIONNET
from autobid_env.bidding.replay.log import rows
from autobid_env.io.column_parsers import TableChunk
from autobid_env.utils.types import Array

COLUMNS = {
    **{
        key: rows.RAW_COLUMNS[key]
        for key in ("period", "campaign", "category", "budget", "cpa", "tick")
    },
    "state": "state",
    "action": "action",
    "conversions": "reward",
    "expected_conversions": "reward_continuous",
    "day_cost": "realAllCost",
    "terminal": "done",
}
_FLOAT_KEYS = "budget", "cpa", "conversions", "expected_conversions", "day_cost", "terminal"
_REMAINING_BUDGET_INDEX = 1
"""The index of the state's feature that is the remaining fraction of the budget."""


def convert_chunks(chunks: Iterator[TableChunk]) -> Iterator[dict[str, Array]]:
    """Yield complete trajectories. A chunk's last one is buffered, since it may continue."""
    pending: dict[str, Array] = {}
    for chunk in chunks:
        columns = {
            name: np.concatenate([pending.get(name, values[:0]), values])
            for name, values in _parse_columns(chunk).items()
        }
        is_start = np.r_[True, (np.diff(columns["period"]) != 0) | (np.diff(columns["seat"]) != 0)]
        expected_steps = np.where(is_start, 0, np.roll(columns["step"], 1) + 1)
        reason = "is out of order: an advertiser's rows must be consecutive, from timeStepIndex 0"
        chunk.raise_if_any("tick", (columns["step"] != expected_steps)[-len(chunk) :], reason)
        last_start = np.flatnonzero(is_start)[-1]
        if last_start:
            complete = {name: values[:last_start] for name, values in columns.items()}
            yield _finalize_columns(chunk.source, complete)
        pending = {name: values[last_start:] for name, values in columns.items()}
    yield _finalize_columns(chunk.source, pending)


def _parse_columns(chunk: TableChunk) -> dict[str, Array]:
    return {
        "period": chunk.parse_indices("period", 2**53),
        "seat": chunk.parse_indices("campaign", rows.MAX_SEATS),
        "step": chunk.parse_indices("tick", rows.RAW_TICKS),
        "category": chunk.parse_indices("category", rows.MAX_CATEGORIES).astype(np.int32),
        "observation": _parse_states(chunk),
        "action": chunk.parse_numbers("action")[:, None],
        **{key: chunk.parse_numbers(key) for key in _FLOAT_KEYS},
    }


def _parse_states(chunk: TableChunk) -> Array:
    reason = f"is not a tuple of {len(AUCTIONNET)} numbers"
    text = chunk.get_values("state")
    for token in ("np.float64", "np.int64", "(", ")", " "):
        text = pc.replace_substring(text, token, "")
    lists = pc.split_pattern(text, ",")
    chunk.raise_if_any("state", pc.list_value_length(lists).to_numpy() != len(AUCTIONNET), reason)
    numbers = chunk.convert_values("state", lists, lambda part: part.flatten().cast("f8"), reason)
    states = numbers.to_numpy().reshape(len(chunk), -1)
    chunk.raise_if_any("state", ~np.isfinite(states).all(axis=1), reason)
    return states


def _finalize_columns(source: str, columns: dict[str, Array]) -> dict[str, Array]:
    """Check that each trajectory ends, and derive the columns "done", "reward" and "cost"."""
    done = np.roll(columns["step"] == 0, -1)
    if (is_truncated := done & (columns["terminal"] == 0)).any():
        seat, period, step = (columns[k][is_truncated.argmax()] for k in ("seat", "period", "step"))
        raise ValueError(
            f"{source} is cut off: advertiser {seat} of period {period} "
            f"stops at timeStepIndex {step}, where column 'done' is 0"
        )
    # The file has no cost per step, so it is the difference of the spend that states imply.
    spend = (1 - columns["observation"][:, _REMAINING_BUDGET_INDEX]) * columns["budget"]
    cost = np.maximum(np.where(done, columns["day_cost"], np.roll(spend, -1)) - spend, 0)
    columns = columns | {"done": done, "reward": columns["conversions"], "cost": cost}
    names = ["period", "seat", "step", "done", "observation", "action", "reward", "cost"]
    names += ["conversions", "expected_conversions", "budget", "cpa", "category"]
    return {name: columns[name] for name in names}
