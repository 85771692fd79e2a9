"""Sums over a log's rows, from which calibration, censoring and units are judged."""

from typing import NamedTuple

import numpy as np

from autobid_env.bidding.landscape.observations import PRICE_TOLERANCE
from autobid_env.bidding.landscape.payments import (
    PAYMENT_SUMS,
    RepeatedBids,
    add_payment,
    describe_ambiguous_pricing,
    find_repeated_bids,
)
from autobid_env.bidding.replay.log.cache import LogCache
from autobid_env.bidding.replay.state import LogColumns
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array, ArrayTuple

ROW_RANGE = make_record_dtype(start="i8", stop="i8", campaign="i8")

OUTCOME_SUMS = make_record_dtype(
    weight="f8",
    value="f8",
    squared_weight_value="f8",  # the variance of `conversions` if the values are calibrated
    conversions="f8",
)
LOG_SUMS = make_record_dtype(
    won=OUTCOME_SUMS,  # all rows, if the log does not say which were won
    lost=OUTCOME_SUMS,
    row_count="f8",
    win_count="f8",
    unknown_price_count="f8",
    zero_price_count="f8",
    payments=PAYMENT_SUMS,  # without the wins whose auction_type is second price
    price_above_bid_count="f8",  # wins whose price exceeds their bid
    first_price_count="f8",  # rows whose auction_type is first price
    revenue="f8",
    revenue_count="f8",  # the conversions that `revenue` belongs to
    nonconverted_count="f8",  # rows that are not known to have converted
    nonconverted_with_worth_count="f8",
)

MIN_LOST_CONVERSION_RATIO = 0.1
"""Lost auctions have no logged outcomes if they convert at less than this times the wins' rate."""


class LogTraits(NamedTuple):
    """What a log reveals of its auctions."""

    pricing: str
    """The pricing rule that was logged: "gsp", "first-price", "mixed" or "ambiguous"."""
    repeated_bids: RepeatedBids
    has_unknown_prices: bool
    has_only_wins: bool
    has_lost_outcomes: bool
    """Whether conversions were logged for lost auctions too."""


def get_row_ranges(ranges: Array) -> Array:
    """Return the `ROW_RANGE` fields of episode ranges, or of a log's campaign days."""
    row_ranges = np.zeros(ranges.size, ROW_RANGE)
    ranges, has_stop = ranges.ravel(), "stop" in (ranges.dtype.names or ())
    row_ranges["start"], row_ranges["campaign"] = ranges["start"], ranges["campaign"]
    row_ranges["stop"] = ranges["stop"] if has_stop else ranges["start"] + ranges["row_count"]
    return row_ranges


def sample_rows(ranges: Array, max_count: int) -> Array:
    """Return the ascending indices of all rows in `ranges`, or of a fixed random sample."""
    ranges = np.sort(ranges, order="start")
    sizes = ranges["stop"] - ranges["start"]
    stops, total = sizes.cumsum(), sizes.sum()
    positions = np.arange(min(total, max_count))
    if total > max_count:  # one row from each of max_count equal parts
        offsets = np.random.default_rng(0).random(max_count)
        positions = np.minimum(((positions + offsets) * (total / max_count)).astype(int), total - 1)
    indices = np.searchsorted(stops, positions, "right")
    return ranges["stop"][indices] - (stops[indices] - positions)


def sum_rows(log: LogCache, ranges: Array) -> Array:
    """Return `LOG_SUMS` of the rows in `ranges`, with one record per campaign of the log."""
    sums = np.zeros(max(len(log.campaigns), 1), LOG_SUMS)
    _add_rows(ranges, tuple(LogColumns.select(log.columns)), sums)
    log.release_pages(int((ranges["stop"] - ranges["start"]).sum()))
    return sums


def infer_traits(log: LogCache, sums: Array, stated_pricing: str | None = None) -> LogTraits:
    """Classify the log from the `sum_rows` of all its rows.

    `stated_pricing` is the logged rule only if the payments fit neither first nor second price.
    """
    row_count, win_count = sums["row_count"].sum(), sums["win_count"].sum()
    has_outcomes, payments = "won" in log.roles, sums["payments"]
    has_payments = has_outcomes and "bid" in log.roles and win_count > 0
    on_wins, on_losses = find_repeated_bids(payments)
    if "auction_type" in log.roles:
        pricings = {0: "gsp", row_count: "first-price"}
        pricing = pricings.get(sums["first_price_count"].sum(), "mixed")
    elif has_payments and describe_ambiguous_pricing(payments):
        pricing = stated_pricing or "ambiguous"
        on_wins = pricing == "first-price"
    else:
        pricing = "first-price" if has_payments and on_wins else "gsp"
    won, lost = sums["won"], sums["lost"]
    min_lost_conversions = (
        MIN_LOST_CONVERSION_RATIO * won["conversions"].sum() * lost["value"].sum()
    )
    has_lost_outcomes = lost["conversions"].sum() * won["value"].sum() > min_lost_conversions
    paid_bid_count = payments["win_count" if on_wins else "equal_count"].sum()
    has_paid_bids = pricing != "gsp" and paid_bid_count > 0
    return LogTraits(
        pricing=pricing,
        repeated_bids=RepeatedBids(bool(on_wins and has_paid_bids), on_losses),
        has_unknown_prices=bool(has_paid_bids or on_losses or sums["unknown_price_count"].any()),
        has_only_wins=bool(has_outcomes and win_count == row_count),
        has_lost_outcomes=bool(has_lost_outcomes or win_count == row_count),
    )


@jit_kernel
def _add_rows(ranges: Array, log_arrays: ArrayTuple, campaign_sums: Array) -> None:
    log = LogColumns(*log_arrays)
    for row_range in ranges:
        sums = campaign_sums[row_range.campaign]
        sums.row_count += row_range.stop - row_range.start
        for row in range(row_range.start, row_range.stop):
            price, value = log.price[row], log.value[row]
            weight = log.weight[row] if log.weight.size else 1.0
            is_won = log.won.size == 0 or log.won[row] > 0
            outcomes = sums.won if is_won else sums.lost
            outcomes.weight += weight
            outcomes.value += weight * value
            outcomes.squared_weight_value += weight * weight * value
            if log.conversion.size:
                outcomes.conversions += weight * log.conversion[row]
            sums.win_count += is_won
            sums.unknown_price_count += np.isnan(price)
            sums.zero_price_count += price == 0
            if log.bid.size:
                bid = log.bid[row]
                sums.price_above_bid_count += is_won and price - bid > PRICE_TOLERANCE * bid
                if not (is_won and log.auction_type.size and log.auction_type[row] == 0):
                    add_payment(sums.payments, bid, is_won, price)
            if log.auction_type.size:
                sums.first_price_count += log.auction_type[row]
            if log.worth.size:
                has_worth = log.worth[row] > 0
                outcome = log.conversion[row] if log.conversion.size else np.float32(has_worth)
                sums.revenue += weight * outcome * log.worth[row]
                sums.revenue_count += weight * outcome
                if log.conversion.size == 0 or outcome == 0:
                    sums.nonconverted_count += 1
                    sums.nonconverted_with_worth_count += has_worth
