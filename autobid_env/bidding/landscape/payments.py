"""Detect logged prices that only repeat the bid, and so are not the price to beat."""

from typing import NamedTuple

import numpy as np

from autobid_env.bidding.landscape.observations import PRICE_TOLERANCE
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array, Record

ROUNDING_TOLERANCE = 0.02
"""The relative difference between prices and bids that rounding in an export may explain."""
MIN_WIN_COUNT = 30
"""With fewer wins, only exact equality is evidence of first price."""
MAX_SECOND_PRICE_RATIO, MAX_SECOND_PRICE_TIE_FRACTION = 0.9, 0.2
"""At second price, the mean of price / bid over the wins, and the fraction in which it is 1."""

PAYMENT_SUMS = make_record_dtype(
    win_count="f8",  # wins that have a price
    equal_count="f8",  # wins whose price is their bid
    ratio_sum="f8",  # of price / bid over the wins, each capped at 2
    loss_count="f8",  # losses that have a price above 0
    contradicted_count="f8",  # losses whose price is their bid, or lower
)


class RepeatedBids(NamedTuple):
    """Which logged prices are not the price to beat."""

    on_wins: bool
    """Whether wins paid their own bid, or have no price."""
    on_losses: bool
    """Whether most prices of losses are too low to have beaten the bid."""

    def mask_prices(
        self, bids: Array, won: Array, prices: Array, is_first_price: Array | bool = True
    ) -> Array:
        """Return `prices`, with NaN in place of those that are not the price to beat."""
        is_contradicted = ~won & (prices <= bids * (1 + ROUNDING_TOLERANCE))
        is_paid = won & is_first_price & (bids > 0)
        return np.where(is_paid & self.on_wins | is_contradicted & self.on_losses, np.nan, prices)


def find_repeated_bids(sums: Array) -> RepeatedBids:
    """Classify auctions from their `PAYMENT_SUMS`."""
    win_count, equal_count, ratio_sum, loss_count, contradicted_count = _add_records(sums)
    is_rounded = abs(ratio_sum - win_count) <= ROUNDING_TOLERANCE * win_count
    return RepeatedBids(
        on_wins=equal_count == win_count or (win_count >= MIN_WIN_COUNT and is_rounded),
        on_losses=2 * contradicted_count > loss_count,
    )


def describe_ambiguous_pricing(sums: Array) -> str:
    """Return why the payments fit neither first nor second price, or an empty string."""
    win_count, equal_count, ratio_sum, *_ = _add_records(sums)
    if win_count < MIN_WIN_COUNT or find_repeated_bids(sums).on_wins:
        return ""
    if equal_count > MAX_SECOND_PRICE_TIE_FRACTION * win_count:
        return f"the price equals the bid in {equal_count / win_count:.0%} of the won auctions"
    if MAX_SECOND_PRICE_RATIO < ratio_sum / win_count < 1:
        return f"won auctions cost {ratio_sum / win_count:.0%} of their bids on average"
    return ""


def _add_records(sums: Array) -> list[float]:
    return [float(sums[name].sum()) for name in PAYMENT_SUMS.names or ()]


def sum_payments(bids: Array, won: Array, prices: Array) -> Array:
    """Return the `PAYMENT_SUMS` of these auctions. An unknown bid or price is NaN."""
    sums = np.zeros(1, PAYMENT_SUMS)
    _add_payments(sums, np.array(bids), np.array(won), np.array(prices))
    return sums


@jit_kernel
def _add_payments(sums: Array, bids: Array, won: Array, prices: Array) -> None:
    for i in range(bids.size):
        add_payment(sums[0], bids[i], won[i], prices[i])


@jit_inline
def add_payment(sums: Record, bid: float, is_won: bool, price: float) -> None:
    """Add one auction to `PAYMENT_SUMS`."""
    if is_won and price >= 0:
        sums.win_count += 1
        sums.equal_count += abs(price - bid) <= PRICE_TOLERANCE * bid
        sums.ratio_sum += min(price / bid, 2.0) if bid > 0 else 0.0
    elif price > 0:
        sums.loss_count += 1
        sums.contradicted_count += price <= bid * (1 + ROUNDING_TOLERANCE)
