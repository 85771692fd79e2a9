"""`BidLandscape`: the public interface to a fitted distribution of prices."""

import json
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.base.migrations import check_format_version
from autobid_env.bidding.landscape.estimation import PriceDistribution, estimate_distribution
from autobid_env.bidding.landscape.observations import bound_prices
from autobid_env.bidding.landscape.payments import find_repeated_bids, sum_payments
from autobid_env.bidding.landscape.shading import (
    ShadingTable,
    make_shading_table,
    write_shaded_bids,
)
from autobid_env.utils.types import Array

FORMAT = 1


class BidLandscape:
    """The distribution of the price to beat, given an impression's value. `fit` creates one."""

    def __init__(self, distribution: PriceDistribution) -> None:
        self._distribution = distribution

    @classmethod
    def fit(
        cls,
        bid: ArrayLike | None = None,
        won: ArrayLike | None = None,
        price: ArrayLike | None = None,
        value: ArrayLike | None = None,
        *,
        floor: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to past auctions, won and lost. Each argument has one entry per auction.

        Args:
            bid: The bid that was made. It may be omitted if every price is known.
            won: Whether that bid won.
            price: The price to beat. It is unknown where NaN, and on a loss also where 0 or
                negative. If it equals the bid on the wins, up to rounding, it is a paid first
                price, and so only an upper bound.
            value: The predicted conversion rate. Without it, all auctions share one distribution.
            floor: The auction's reserve price.
            weight: The number of auctions that each entry represents.
        """
        if price is None and (bid is None or won is None):
            raise ValueError("fit needs price, or both bid and won")
        arguments = {"bid": bid, "won": won, "price": price, "value": value}
        arrays = _parse_columns(arguments | {"floor": floor, "weight": weight})
        ones = np.ones(len(next(iter(arrays.values()))))
        bids, prices = (arrays.get(name, ones * np.nan) for name in ("bid", "price"))
        if not np.isin(arrays.get("won", 0), (0, 1)).all():
            raise ValueError("won must hold only true and false, or 1 and 0")
        is_won = arrays["won"] > 0 if "won" in arrays else (prices >= 0) & ~(bids < prices)
        if bid is None and not ((prices > 0) | (is_won & (prices == 0))).all():
            raise ValueError("some prices are unknown, so fit needs bid as well")
        prices = find_repeated_bids(sum_payments(bids, is_won, prices)).mask_prices(
            bids, is_won, prices
        )
        bounds = bound_prices(bids, is_won, prices, False, arrays.get("floor"))
        weights = arrays.get("weight", ones)
        if not weights.any():
            raise ValueError("weight must be above 0 for some auction")
        return cls(estimate_distribution(bounds, arrays.get("value", ones), weights))

    def win_probability(self, bid: ArrayLike, value: ArrayLike | None = None) -> Array:
        """Return P(price <= `bid`) for impressions of this `value`. The arguments broadcast."""
        bids, values = self._broadcast_with_values("bid", bid, value)
        distribution, probabilities = self._distribution, np.empty(bids.shape)
        bins = np.searchsorted(distribution.value_edges, values)
        for bin_index, cdf in enumerate(distribution.cdf):
            mask = bins == bin_index
            probabilities[mask] = np.interp(bids[mask], distribution.knots, cdf)
        return probabilities[()]

    def optimal_bid(self, worth: ArrayLike, value: ArrayLike | None = None) -> Array:
        """Return the first-price bid b that maximizes (`worth` - b) * `win_probability(b, value)`.

        `worth` is the unshaded bid, multiplier * value. The arguments broadcast.
        """
        worths, values = self._broadcast_with_values("worth", worth, value)
        bids = np.empty(worths.shape)
        write_shaded_bids(tuple(self._table), values.flatten(), worths.flatten(), bids.reshape(-1))
        return bids[()]

    def to_json(self) -> str:
        """Return the fitted model as JSON."""
        arrays = {name: array.tolist() for name, array in self._distribution._asdict().items()}
        return json.dumps({"format": FORMAT, **arrays})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Restore the model that `to_json` returned."""
        try:
            state = json.loads(text.encode() if isinstance(text, str) else text)  # drops a BOM
            check_format_version("it", state["format"], FORMAT)
            arrays = {name: np.array(state[name], float) for name in PriceDistribution._fields}
            distribution = PriceDistribution(**arrays)
            _validate_distribution(distribution)
        except (ValueError, KeyError, TypeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot restore a BidLandscape from this text: {cause}") from error
        return cls(distribution)

    @cached_property
    def _table(self) -> ShadingTable:
        return make_shading_table([self._distribution])

    def _broadcast_with_values(self, name: str, amount: Any, value: Any) -> tuple[Array, Array]:
        if value is None and self._distribution.value_edges.size:
            raise ValueError("this landscape was fitted with values, so value is required")
        values = _parse_array("value", 1.0 if value is None else value)
        amounts, values = np.broadcast_arrays(_parse_array(name, amount), values)
        return amounts, values


def _parse_array(name: str, argument: Any) -> Array:
    try:
        array = np.asarray(argument, float)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    is_valid = ~np.isinf(array) if name == "price" else np.isfinite(array) & (array >= 0)
    if not is_valid.all():
        raise ValueError(f"{name} must be finite and not negative, not {array[~is_valid].flat[0]}")
    return array


def _parse_columns(arguments: dict[str, Any]) -> dict[str, Array]:
    arrays = {name: _parse_array(name, x) for name, x in arguments.items() if x is not None}
    shapes = {name: array.shape for name, array in arrays.items()}
    if len(set(shapes.values())) > 1 or any(len(s) != 1 or not s[0] for s in shapes.values()):
        raise ValueError(f"the arguments must be non-empty 1-D arrays of one length, not {shapes}")
    return arrays


def _validate_distribution(distribution: PriceDistribution) -> None:
    value_edges, knots, cdf, _ = distribution
    if not (
        value_edges.ndim == knots.ndim == 1
        and cdf.shape == (len(value_edges) + 1, len(knots))
        and len(knots) > 1
        and all(np.isfinite(array).all() for array in distribution)
        and all((np.diff(array) >= 0).all() for array in (value_edges, knots, cdf))
        and knots[0] == 0 <= cdf.min() <= cdf.max() <= 1
    ):
        raise ValueError("its knots, value_edges and cdf do not form a distribution")
