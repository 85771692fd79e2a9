"""Aggregate AuctionNet's raw log by period, seat and tick into trajectories."""

from collections.abc import Iterator

import numpy as np

from autobid_env.bidding import statistics
from autobid_env.bidding.observations import AUCTIONNET, write_auctionnet_observation
from autobid_env.bidding.replay.log import rows
from autobid_env.io.column_parsers import TableChunk
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

COLUMNS = rows.RAW_COLUMNS | {
    "won": "xi",
    "cost": "cost",
    "exposed": "isExposed",
    "conversion": "conversionAction",
}
TICK_COUNT = rows.RAW_TICKS

_CAMPAIGN_KEYS = "budget", "cpa", "category"
_FLOAT_KEYS = "value", "price", "won", "cost", "exposed", "conversion", *_CAMPAIGN_KEYS
_ROW = make_record_dtype(
    period="i8", seat="i8", tick="i8", bid="f8", **dict.fromkeys(_FLOAT_KEYS, "f8")
)
_TICK_SUMS = make_record_dtype(
    impressions="f8",
    value="f8",
    bid="f8",
    price="f8",
    wins="f8",
    cost="f8",
    conversions="f8",
    expected_conversions="f8",
    **dict.fromkeys(_CAMPAIGN_KEYS, "f8"),  # these hold the last row's value instead of a sum
)


def convert_chunks(chunks: Iterator[TableChunk]) -> Iterator[dict[str, Array]]:
    """Yield each period's columns. Rows may be in any order, so all chunks are read first."""
    sums_by_period: dict[int, Array] = {}
    # All seats must have equal row counts, so one seat per period suffices to detect duplicates.
    reference_seats: dict[int, int] = {}
    reference_ids: dict[int, list[Array]] = {}
    for chunk in chunks:
        records = _parse_rows(chunk)
        periods, seats = records["period"], records["seat"]
        impression_ids = chunk.parse_indices("impression", 2**53) * TICK_COUNT + records["tick"]
        for period in np.flatnonzero(np.bincount(periods)).tolist():
            sums = sums_by_period.get(period, np.zeros((0, TICK_COUNT), _TICK_SUMS))
            if (new_seat_count := seats.max() + 1 - len(sums)) > 0:
                new_sums = np.zeros((new_seat_count, TICK_COUNT), _TICK_SUMS)
                sums = np.concatenate([sums, new_sums], dtype=_TICK_SUMS)
            sums_by_period[period] = sums
            _accumulate_rows(sums, period, records)
            in_period = periods == period
            seat = reference_seats.setdefault(period, seats[in_period.argmax()])
            reference_ids.setdefault(period, []).append(impression_ids[in_period & (seats == seat)])
    for period, sums in sorted(sums_by_period.items()):
        _check_no_duplicates(chunk.source, period, np.concatenate(reference_ids.pop(period)))
        seats = np.flatnonzero(sums["impressions"].any(axis=1))
        _check_period(chunk.source, period, sums[seats])
        yield _make_columns(period, seats, sums[seats])


def _parse_rows(chunk: TableChunk) -> Array:
    records = np.empty(len(chunk), _ROW)
    records["period"] = chunk.parse_indices("period", rows.MAX_PERIODS)
    records["seat"] = chunk.parse_indices("campaign", rows.MAX_SEATS)
    records["tick"] = chunk.parse_indices("tick", TICK_COUNT)
    records["bid"] = chunk.parse_numbers("bid", default=0.0)
    for key in _FLOAT_KEYS:
        records[key] = chunk.parse_numbers(key)
    return records


def _check_no_duplicates(source: str, period: int, impression_ids: Array) -> None:
    unique_ids, counts = np.unique(impression_ids, return_counts=True)
    if counts.max() > 1:
        impression, tick = divmod(unique_ids[counts.argmax()], TICK_COUNT)
        raise ValueError(
            f"{source} lists an impression twice in period {period}: pvIndex {impression} of "
            f"timeStepIndex {tick}. Delete the repeated rows"
        )


def _check_period(source: str, period: int, sums: Array) -> None:
    """Raise ValueError unless every seat has all impressions and a constant campaign."""
    counts = sums["impressions"]
    if (counts != counts[0]).any() or not counts[0, -1]:
        raise ValueError(
            f"{source} is cut off or repeats rows: period {period} must have one row for each "
            f"advertiser and impression, up to timeStepIndex {TICK_COUNT - 1}"
        )
    for key in _CAMPAIGN_KEYS:
        if ((sums[key] != sums[key][:, -1:]) & (counts > 0)).any():
            raise ValueError(f"{source}: an advertiser's {COLUMNS[key]} changes in period {period}")


def _make_columns(period: int, seats: Array, sums: Array) -> dict[str, Array]:
    """Convert `sums`, with shape (len(seats), TICK_COUNT), to one trajectory per seat."""
    campaigns = sums[:, -1]
    campaign_stats = np.zeros(len(seats), statistics.CAMPAIGN_STATS)
    campaign_stats["budget"], campaign_stats["tick_count"] = campaigns["budget"], TICK_COUNT
    observations = np.empty((*sums.shape, len(AUCTIONNET)), np.float32)
    multipliers = np.divide(
        sums["bid"], sums["value"], out=np.zeros(sums.shape), where=sums["value"] > 0
    )
    _write_observations(campaign_stats, sums, multipliers, observations)
    steps = np.tile(np.arange(TICK_COUNT), len(seats))
    return {
        "period": np.full(sums.size, period),
        "seat": seats.repeat(TICK_COUNT),
        "step": steps,
        "done": steps == TICK_COUNT - 1,
        "observation": observations.reshape(sums.size, -1),
        "action": multipliers.reshape(-1, 1),
        "reward": sums["conversions"].flatten(),
        **{name: sums[name].flatten() for name in ("cost", "conversions", "expected_conversions")},
        "budget": campaigns["budget"].repeat(TICK_COUNT),
        "cpa": campaigns["cpa"].repeat(TICK_COUNT),
        "category": campaigns["category"].astype(np.int32).repeat(TICK_COUNT),
    }


@jit_kernel
def _accumulate_rows(sums: Array, period: int, records: Array) -> None:
    """Add the `records` of `period` to `sums`, which has shape (seats, TICK_COUNT)."""
    for i in range(records.size):
        row = records[i]
        if row.period == period:
            tick = sums[row.seat, row.tick]
            tick.impressions += 1
            tick.value += row.value
            tick.bid += row.bid
            tick.price += row.price
            tick.wins += row.won
            tick.cost += row.exposed * row.cost
            tick.conversions += row.exposed * row.conversion
            tick.expected_conversions += row.exposed * row.value
            tick.budget, tick.cpa, tick.category = row.budget, row.cpa, row.category


@jit_kernel
def _write_observations(
    campaign_stats: Array, sums: Array, multipliers: Array, observations: Array
) -> None:
    """Replay the ticks through the simulator's statistics, so that the features are identical."""
    for seat in range(campaign_stats.size):
        stats = campaign_stats[seat]
        for step in range(TICK_COUNT):
            tick = sums[seat, step]
            inverse_count = 1 / max(tick.impressions, 1)
            statistics.set_forecast(stats, 0.0, tick.impressions, tick.value * inverse_count)
            write_auctionnet_observation(stats, observations[seat, step])
            statistics.record_tick(
                stats,
                multipliers[seat, step],
                tick.wins,
                tick.cost,
                tick.expected_conversions,
                tick.conversions,
                tick.price * inverse_count,
            )
