"""Draw unknown prices from a fitted distribution, within each auction's bounds."""

import numpy as np

from autobid_env.bidding.landscape.estimation import PriceDistribution
from autobid_env.bidding.landscape.observations import PriceBounds
from autobid_env.bidding.landscape.shading import count_less, pad_sorted
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.rng import Key, sample_uniform
from autobid_env.utils.types import Array


def sample_prices(
    distribution: PriceDistribution, bounds: PriceBounds, values: Array, key: Key, row_ids: Array
) -> tuple[Array, Array]:
    """Return a price within each of `bounds`, and the highest bid that the data identifies there.

    A draw depends only on `key` and on its entry in `row_ids`.
    """
    prices, max_identified_bids = np.empty((2, len(values)))
    _write_prices(
        pad_sorted(distribution.value_edges),
        pad_sorted(distribution.knots),
        pad_sorted(distribution.cdf),
        len(distribution.knots),
        distribution.max_identified_bids,
        *bounds,
        values,
        key,
        row_ids,
        prices,
        max_identified_bids,
    )
    return prices, max_identified_bids


@jit_kernel
def _write_prices(
    value_edges: Array,
    knots: Array,
    cdfs: Array,
    knot_count: int,
    bin_max_bids: Array,
    lower: Array,
    upper: Array,
    values: Array,
    key: Key,
    row_ids: Array,
    prices: Array,
    max_identified_bids: Array,
) -> None:
    for i in range(values.size):
        if lower[i] == upper[i]:
            prices[i], max_identified_bids[i] = lower[i], np.inf
            continue
        bin_index = count_less(value_edges, values[i])
        cdf = cdfs[bin_index]
        low = _interpolate(lower[i], knots, cdf, knot_count) if lower[i] > 0 else 0.0
        high = _interpolate(upper[i], knots, cdf, knot_count) if upper[i] < np.inf else 1.0
        quantile = low + (high - low) * sample_uniform(key, row_ids[i])
        price = _interpolate(quantile, cdf, knots, knot_count)
        # Rounding must not let a logged loss win, or a logged win lose.
        prices[i] = min(max(price, lower[i] * (1 + 1e-12)), upper[i])
        max_identified_bids[i] = (
            np.inf if upper[i] < np.inf else max(bin_max_bids[bin_index], lower[i])
        )


@jit_inline
def _interpolate(x: float, xs: Array, ys: Array, count: int) -> float:
    """Like `np.interp` on the first `count` points of padded arrays."""
    index = int(np.int64(count_less(xs, x)))
    if index == 0 or index >= count:
        return ys[min(index, count - 1)]
    fraction = (x - xs[index - 1]) / (xs[index] - xs[index - 1])
    return ys[index - 1] + fraction * (ys[index] - ys[index - 1])
