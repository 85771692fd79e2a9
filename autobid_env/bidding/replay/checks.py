"""Reject a log whose replay would give meaningless scores. `autobid inspect` runs these too."""

import numpy as np

from autobid_env.bidding.landscape.payments import describe_ambiguous_pricing
from autobid_env.bidding.replay.log.cache import LogCache
from autobid_env.bidding.replay.summary import LogTraits
from autobid_env.utils.types import Array

MIN_CHECKED_ROWS = 30
"""A median or a fraction of fewer rows proves nothing."""
MAX_PRICE_TO_WORTH = 300
MAX_ZERO_PRICE_FRACTION, MIN_ROWS_FOR_ZERO_CHECK = 0.35, 100
MAX_PRICE_ABOVE_BID_FRACTION = 0.2


def check_outcomes(log: LogCache, sums: Array, traits: LogTraits) -> None:
    """Raise ValueError if prices, bids and wins contradict each other, or give no bounds."""
    if log.has_all_bids:  # AuctionNet's price is the same for all seats, whoever won
        return
    row_count, win_count = sums["row_count"].sum(), sums["win_count"].sum()
    if traits.has_unknown_prices and "bid" not in log.roles:
        raise ValueError(
            f"{sums['unknown_price_count'].sum():,.0f} of {row_count:,.0f} rows have no price, and "
            "estimating it needs the bid that was made: name it with columns={'bid': ...}"
        )
    zero_fraction = sums["zero_price_count"].sum() / row_count
    if (
        "won" not in log.labels
        and row_count >= MIN_ROWS_FOR_ZERO_CHECK
        and zero_fraction > MAX_ZERO_PRICE_FRACTION
    ):
        raise ValueError(
            f"{zero_fraction:.0%} of the prices are 0, which any bid would win. If those are lost "
            "auctions, name the columns with columns={'won': ..., 'bid': ...}, and their prices "
            "will be estimated"
        )
    has_inferred_losses = "won" not in log.labels and row_count - win_count >= MIN_CHECKED_ROWS
    if traits.repeated_bids.on_losses and has_inferred_losses:
        raise ValueError(
            "most prices that exceed their bid do so by no more than rounding, so it is unclear "
            "which auctions were won: name that column with columns={'won': ...}"
        )
    # A paid first price that was rounded is above the bid in half of the wins.
    overpaid_count = 0 if traits.repeated_bids.on_wins else sums["price_above_bid_count"].sum()
    if win_count >= MIN_CHECKED_ROWS and overpaid_count > MAX_PRICE_ABOVE_BID_FRACTION * win_count:
        raise ValueError(
            f"in {overpaid_count / win_count:.0%} of the won auctions, the price is above the bid. "
            "If prices are in another unit, set price_scale, such as 1e-6 for micros. Otherwise "
            "leave the bid out with columns={'bid': None}"
        )
    if traits.pricing == "ambiguous":
        raise ValueError(
            f"{describe_ambiguous_pricing(sums['payments'])}, which fits neither first nor second "
            "price. If the log has both, name that column with columns={'auction_type': ...}. "
            "Otherwise set pricing to the logged rule: 'gsp' or 'first-price'"
        )


def check_price_unit(log: LogCache, rows: Array, budgets: Array, cpas: Array | None) -> None:
    """Raise ValueError if the prices in `rows` are far too high for those rows' budgets or CPAs."""
    prices = log.columns["price"][rows]
    if "bid" in log.roles and np.isnan(prices).all():
        prices = log.columns["bid"][rows]
    prices = prices[~np.isnan(prices)]
    if len(prices) < MIN_CHECKED_ROWS:
        return
    price, budget = np.median(prices), np.median(budgets)
    worth = 0.0 if cpas is None else np.median(cpas * log.columns["value"][rows])
    if price > budget:
        cause = f"above the budget of {budget:g}"
    elif price > MAX_PRICE_TO_WORTH * worth > 0:
        cause = f"{price / worth:,.0f} times the median of CPA limit * value"
    else:
        return
    raise ValueError(
        f"the median price is {price:g}, which is {cause}, so prices seem to be in another unit. "
        "Set price_scale to convert them: 1e-6 for micros, 1e-3 for CPMs, or 0.01 for cents"
    )
