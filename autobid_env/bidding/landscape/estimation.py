"""Estimate the CDF of the price to beat in each bin of value, from bounds on prices.

The estimator is Turnbull's nonparametric maximum likelihood on a grid, which reduces to
Kaplan-Meier at second price and to isotonic regression at first price. A lognormal regression on
log(value) is its prior. The prior smooths small bins, and supplies the shape above the highest
bids, which the data does not identify.
"""

from typing import NamedTuple

import numpy as np

from autobid_env.bidding.landscape.observations import PriceBounds
from autobid_env.utils.types import Array

MAX_VALUE_BINS, MIN_BIN_SIZE = 32, 250
QUANTILE_KNOT_COUNT, TAIL_KNOT_COUNT, TAIL_FACTOR = 128, 40, 100.0
"""The grid has knots at quantiles of prices and of bids, then up to TAIL_FACTOR times the last."""
MIN_ATOM_FRACTION = 0.005
"""A price with this fraction of the known prices gets a point mass, and not a share of a cell."""
PRIOR_STRENGTH = 10.0
"""The weight of the lognormal prior in each bin, in auctions."""
EM_ITERATIONS = 150
TAIL_UNCERTAINTY = 0.3
"""In a posterior draw, the standard deviation of the log of a factor on the prior's sigma."""


class PriceDistribution(NamedTuple):
    value_edges: Array
    """Shape (bins - 1,): bin i holds the values in (value_edges[i - 1], value_edges[i]]."""
    knots: Array
    """Shape (knots,): ascending prices, from 0."""
    cdf: Array
    """Shape (bins, knots): P(price <= knot). It is linear between knots."""
    max_identified_bids: Array
    """Shape (bins,): above this bid, the CDF is an extrapolation."""


class _Counts(NamedTuple):
    """Weighted auctions by value bin and knot. Each array has shape (bins, knots)."""

    exact: Array
    """The price is in the cell that ends at the knot."""
    above: Array
    """The price is above the knot."""
    at_most: Array
    """The price is at most the knot."""


def estimate_distribution(
    bounds: PriceBounds, values: Array, weights: Array, rng: np.random.Generator | None = None
) -> PriceDistribution:
    """Fit the CDF. With `rng`, return a draw from the posterior in place of the best fit."""
    value_edges = _make_value_edges(values)
    bins, bin_count = np.searchsorted(value_edges, values), len(value_edges) + 1
    knots = _make_knots(bounds)
    # Unequal weights carry less information than their number: Kish's effective sample size.
    weights = weights * (weights.sum() / (weights**2).sum())
    counts = _count_auctions(bounds, bins, weights, knots, bin_count)
    if rng is not None:  # the Bayesian bootstrap
        counts = _Counts(*(rng.gamma(count) for count in counts))
    log_values = np.log(np.maximum(values, values[values > 0].min(initial=1.0)))
    covariates = np.bincount(bins, log_values - log_values.mean()) / np.bincount(bins)
    means, sigma = _fit_lognormal(counts, knots, covariates)
    if rng is not None:
        sigma *= rng.lognormal(0, TAIL_UNCERTAINTY)
    cdf = _run_em(counts, _compute_lognormal_cdf(knots, means, sigma))
    return PriceDistribution(
        value_edges, knots, cdf, _find_identified_bids(bounds, bins, bin_count)
    )


def _make_value_edges(values: Array) -> Array:
    bin_count = min(max(len(values) // MIN_BIN_SIZE, 1), MAX_VALUE_BINS)
    fractions = list(np.arange(1, bin_count) / bin_count)
    # The top bin is halved repeatedly, since heavy-tailed values put much of the total there.
    top_fraction = 0.5 / bin_count
    while top_fraction * len(values) >= MIN_BIN_SIZE and len(fractions) < MAX_VALUE_BINS + 6:
        fractions.append(1 - top_fraction)
        top_fraction /= 2
    edges = np.unique(np.quantile(values, fractions, method="lower"))
    return np.asarray(edges[edges < values.max()])


def _make_knots(bounds: PriceBounds) -> Array:
    lower, upper = bounds
    prices = lower[lower == upper]
    bids = np.where(np.isfinite(upper), upper, lower)[lower != upper]
    fractions = np.linspace(0, 1, QUANTILE_KNOT_COUNT)
    quantiles = [np.quantile(x, fractions, method="lower") for x in (prices, bids) if x.size]
    unique_prices, price_counts = np.unique(prices, return_counts=True)
    atoms = unique_prices[price_counts >= max(MIN_ATOM_FRACTION * len(prices), 3)]
    knots = np.concatenate([*quantiles, atoms, atoms * (1 - 1e-9)])
    if not (knots > 0).any():
        raise ValueError("prices cannot be estimated: no auction has a bid or a price above 0")
    # Geometric knots resolve the ranges where quantiles are sparse, and extend past the data.
    lowest, highest = knots[knots > 0].min(), knots.max()
    interior = np.geomspace(lowest, highest, QUANTILE_KNOT_COUNT // 2)
    tail = np.geomspace(highest, TAIL_FACTOR * highest, TAIL_KNOT_COUNT)
    return np.unique(np.concatenate([[0.0], knots, interior, tail]))


def _count_auctions(
    bounds: PriceBounds, bins: Array, weights: Array, knots: Array, bin_count: int
) -> _Counts:
    def count_at_knots(mask: Array, indices: Array, fractions: Array | float) -> Array:
        flat_indices = bins[mask] * len(knots) + indices
        sums = np.bincount(flat_indices, weights[mask] * fractions, bin_count * len(knots))
        return sums.reshape(bin_count, -1).astype(float)

    def count_between_knots(mask: Array, bids: Array) -> Array:
        """Split each bid between its two neighboring knots, in proportion to its nearness."""
        indices = np.searchsorted(knots, bids[mask])
        fractions = (bids[mask] - knots[indices - 1]) / (knots[indices] - knots[indices - 1])
        below = count_at_knots(mask, indices - 1, 1 - fractions)
        return below + count_at_knots(mask, indices, fractions)

    lower, upper = bounds
    is_exact = lower == upper
    return _Counts(
        exact=count_at_knots(is_exact, np.searchsorted(knots, lower[is_exact]), 1.0),
        above=count_between_knots(~is_exact & (lower > 0), lower),
        at_most=count_between_knots(~is_exact & np.isfinite(upper), upper),
    )


def _compute_lognormal_cdf(knots: Array, means: Array, sigma: float) -> Array:
    """Return shape (bins, knots). The last knot takes the remaining mass."""
    from scipy.special import ndtr

    cdf = np.zeros((len(means), len(knots)))
    cdf[:, 1:] = ndtr((np.log(knots[1:]) - means[:, None]) / sigma)
    cdf[:, -1] = 1
    return cdf


def _fit_lognormal(counts: _Counts, knots: Array, covariates: Array) -> tuple[Array, float]:
    """Fit log(price) ~ N(intercept + slope * covariate, sigma). Return bin means and sigma."""
    from scipy.optimize import minimize
    from scipy.special import log_ndtr

    log_knots = np.log(knots[1:])
    exact, above, at_most = (count[:, 1:] for count in counts)  # a price of 0 has no logarithm
    knot_weights = (exact + above + at_most).sum(axis=0) + 1e-12
    center = float(np.average(log_knots, weights=knot_weights))

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        """Return the negative log posterior, and its gradient."""
        intercept, slope, log_sigma = parameters
        sigma = np.exp(log_sigma)
        z = (log_knots - (intercept + slope * covariates)[:, None]) / sigma
        log_density, log_below, log_above = (
            -0.5 * z**2 - 0.5 * np.log(2 * np.pi),
            log_ndtr(z),
            log_ndtr(-z),
        )
        likelihood = exact * (log_density - log_sigma) + above * log_above + at_most * log_below
        dz = -exact * z - above * np.exp(log_density - log_above)
        dz += at_most * np.exp(log_density - log_below)
        gradient = np.array(
            [dz.sum() / sigma, dz.sum(axis=1) @ covariates / sigma, (dz * z + exact).sum()]
        )
        # Weak priors keep the fit finite where the bids do not vary at a given value.
        offsets, precisions = parameters - [center, 0.3, 0.0], np.array([0.1, 4.0, 2.0])
        return 0.5 * precisions @ offsets**2 - likelihood.sum(), precisions * offsets + gradient

    limits = [(center - 15, center + 15), (-3, 3), (-4, 2)]
    fit = minimize(compute_loss, [center, 0.3, 0.0], jac=True, method="L-BFGS-B", bounds=limits)
    intercept, slope, log_sigma = fit.x
    return intercept + slope * covariates, float(np.exp(log_sigma))


def _run_em(counts: _Counts, prior_cdf: Array) -> Array:
    """Return the CDF that maximizes the posterior, by Turnbull's self-consistency iteration."""
    prior = np.diff(prior_cdf, prepend=0) + 1e-12
    fixed_counts, masses = counts.exact + PRIOR_STRENGTH * prior, prior
    for _ in range(EM_ITERATIONS):
        # Each censored auction is spread over its possible cells, in proportion to their masses.
        cdf, survival = masses.cumsum(axis=1), masses[:, :0:-1].cumsum(axis=1)[:, ::-1]
        factors = (counts.at_most / cdf)[:, ::-1].cumsum(axis=1)[:, ::-1]
        factors[:, 1:] += (counts.above[:, :-1] / survival).cumsum(axis=1)
        masses = fixed_counts + masses * factors
        masses /= masses.sum(axis=1, keepdims=True)
    cdf = masses.cumsum(axis=1)
    return np.asarray(cdf / cdf[:, -1:])


def _find_identified_bids(bounds: PriceBounds, bins: Array, bin_count: int) -> Array:
    """Return the highest bid or known price in each bin, above which nothing was observed."""
    maxima = np.zeros(bin_count)
    np.maximum.at(maxima, bins, np.where(np.isfinite(bounds.upper), bounds.upper, bounds.lower))
    return maxima
