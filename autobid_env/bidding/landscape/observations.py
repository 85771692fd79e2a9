"""What each auction reveals about its price to beat."""

from typing import NamedTuple

import numpy as np

from autobid_env.utils.types import Array

PRICE_TOLERANCE = 1e-4
"""The relative difference within which a logged price equals a logged bid or floor."""


class PriceBounds(NamedTuple):
    """Bounds on the highest competing bid. Each array has shape (auctions,).

    The price is known where `lower == upper`. Elsewhere, `lower < price <= upper`, with `lower = 0`
    or `upper = inf`.
    """

    lower: Array
    upper: Array


def is_close(prices: Array, references: Array) -> Array:
    return np.abs(prices - references) <= PRICE_TOLERANCE * references


def find_known_prices(prices: Array, won: Array) -> Array:
    """Return a mask of the usable prices. A win may cost 0, but on a loss 0 means unknown."""
    return np.asarray((prices > 0) | (won & (prices == 0)))


def bound_prices(
    bids: Array,
    won: Array,
    prices: Array,
    is_first_price: Array | bool,
    floors: Array | None = None,
) -> PriceBounds:
    """Return the bounds that the auctions' outcomes imply. An unknown bid or price is NaN.

    A first-price win that paid its bid gives only an upper bound, and so does a win at the floor.
    A bid below the floor loses whatever the competition, so it gives no bound.
    """
    is_known = find_known_prices(prices, won) & ~(won & is_first_price & is_close(prices, bids))
    has_bid = bids > 0
    lower = np.where(is_known, prices, np.where(~won & has_bid, bids, 0.0))
    upper = np.where(is_known, prices, np.where(won & has_bid, bids, np.inf))
    if floors is not None:
        lower[
            (is_known & (floors > 0) & is_close(prices, floors)) | (~is_known & (bids < floors))
        ] = 0
    return PriceBounds(lower, upper)
