"""Choose budgets on the fitted curves, within the user's bounds and the history's range."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv

from autobid_env.base.settings import make_unknown_name_error
from autobid_env.channels.advisor.channel_model import MIN_DATES, ChannelModel
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.report_file import make_channel_key
from autobid_env.channels.advisor.response import ResponsePosterior
from autobid_env.channels.curves import allocate_budget
from autobid_env.utils.types import Array

MARGINS = np.array([0.75, 1.25])
"""The factors on the 5th and 95th percentile of past spend that give a channel's range."""
MAX_MARGINAL_TO_AVERAGE = 2
"""A held channel is cut if its cost per outcome is over this many times that of the others."""
MAX_LOSS, MAX_LOSS_PROBABILITY = 0.005, 0.03
"""A change is scaled back until a loss of this share of the outcome is this improbable."""
NUM_POSTERIOR_SAMPLES = 2000
_STEP_FRACTIONS = np.linspace(0, 1, 11)


class Allocation(NamedTuple):
    """Each array has one row per channel."""

    budgets: Array
    user_bounds: Array
    """Each row is a minimum and a maximum, as in `history_ranges`."""
    history_ranges: Array
    is_reduced: Array
    """A mask of the held channels that are cut for their high cost per outcome."""
    max_total: float
    step_fraction: float
    """The fraction of the move from the current split to the estimated optimum that is advised."""


def allocate_budgets(models: Sequence[ChannelModel], config: AdvisorConfig) -> Allocation:
    current = np.array([model.schedule.current for model in models])
    user_bounds = _make_user_bounds(models, config)
    history_ranges = np.array([_compute_history_range(model) for model in models])
    is_held = np.array([bool(model.hold_reason) for model in models])
    is_reduced = is_held & _find_expensive_channels(models, config)

    limits = np.where(is_held, MARGINS[1] * current, history_ranges[:, 1]) * (current > 0)
    limits = np.clip(limits, *user_bounds.T)
    baseline = _scale_to_total(current, user_bounds[:, 0], limits, config.budget or current.sum())
    if not config.budget:
        baseline = np.clip(current, *user_bounds.T)
    # A deep cut of the budget lowers each minimum below the history's range.
    lows = np.where(is_held & ~is_reduced, baseline, history_ranges[:, 0])
    lows = np.minimum(lows, np.where(is_held & ~is_reduced, baseline, MARGINS[0] * baseline))
    lows = np.clip(lows, *user_bounds.T)
    highs = np.where(is_held, lows, limits)
    if config.budget and highs.sum() < config.budget:  # Held channels take what the others cannot.
        highs = _scale_to_total(current, highs, np.where(is_reduced, lows, limits), config.budget)
        can_recover = is_reduced & [model.data.counts.any() for model in models]
        highs = _scale_to_total(
            current, highs, np.where(can_recover, baseline, highs), config.budget
        )
        lows = np.where(is_held, highs, lows) if not config.max_cost_per_outcome else lows
    optimum = allocate_budget(
        [model.posterior.predict for model in models],
        np.column_stack([lows, highs]),
        config.budget or np.inf,
        config.max_cost_per_outcome,
        segment_count=400,
    )

    start = np.where(is_held, optimum, baseline)
    start = _scale_to_total(start, np.where(is_held, optimum, lows), highs, optimum.sum())
    path = start[:, None] + (optimum - start)[:, None] * _STEP_FRACTIONS
    step = _select_step(models, path, config.max_cost_per_outcome)
    return Allocation(
        path[:, step],
        user_bounds,
        history_ranges,
        is_reduced,
        float(highs.sum()),
        float(_STEP_FRACTIONS[step]),
    )


def _make_user_bounds(models: Sequence[ChannelModel], config: AdvisorConfig) -> Array:
    indices = {make_channel_key(model.name): index for index, model in enumerate(models)}

    def resolve_names[Value](values: Mapping[str, Value]) -> dict[int, Value]:
        for name in values:
            if make_channel_key(name) not in indices:
                raise make_unknown_name_error("channel", name, [model.name for model in models])
        return {indices[make_channel_key(name)]: value for name, value in values.items()}

    bounds = np.tile([0, np.inf], (len(models), 1))
    for column, amounts in enumerate([config.min_budgets, config.max_budgets]):
        for index, amount in resolve_names(amounts).items():
            bounds[index, column] = amount
    for index, lock in resolve_names(config.locks).items():
        amount = models[index].schedule.current if lock is None else lock
        bounds[index] = max(bounds[index, 0], amount), min(bounds[index, 1], amount)
    for model, (low, high) in zip(models, bounds, strict=True):
        if low > high:
            raise ValueError(
                f"--min, --max and --lock conflict for {model.name!r}: its budget would be at "
                f"least {low:,.2f} and at most {high:,.2f}"
            )
    if config.budget and bounds[:, 0].sum() > config.budget * (1 + 1e-9):
        raise ValueError(
            f"--min and --lock sum to {bounds[:, 0].sum():,.2f}, "
            f"which is over --budget {config.budget:,.2f}"
        )
    return bounds


def _compute_history_range(model: ChannelModel) -> Array:
    low, high = np.percentile(model.data.budgets[model.data.is_fitted], [5, 95])
    return np.array([low, max(high, model.schedule.current)]) * MARGINS


def _find_expensive_channels(models: Sequence[ChannelModel], config: AdvisorConfig) -> Array:
    """Return a mask of the channels whose cost is too high even at their 97.5% outcome bound.

    The threshold is `MAX_MARGINAL_TO_AVERAGE` times the cost per outcome of the other channels,
    or times the user's limit if there is no budget or the other channels have no outcomes.
    """
    sums = [
        [
            values[model.data.is_fitted].sum()
            for values in (
                model.data.budgets * model.data.weights * model.data.reported_fractions,
                model.data.counts,
                model.data.is_fitted,
            )
        ]
        for model in models
    ]
    spends, counts, date_counts = np.array(sums).T
    units = np.array([model.unit for model in models])
    outcomes = units * counts
    rates = (outcomes.sum() - outcomes) / np.maximum(spends.sum() - spends, 1e-100)
    if limit := config.max_cost_per_outcome:
        rates = np.where((rates > 0) & bool(config.budget), rates, 1 / limit)
    upper_bounds = units * gammaincinv(counts + 1, 0.975)
    return (date_counts >= MIN_DATES) & (MAX_MARGINAL_TO_AVERAGE * upper_bounds < rates * spends)


def _scale_to_total(values: Array, lows: Array, highs: Array, total: float) -> Array:
    """Return `values` times one factor, clipped, with the sum that is nearest to `total`."""

    def scale(factor: float) -> Array:
        return np.clip(factor * values, lows, highs)

    if not values.any():
        return lows
    # The sum is piecewise linear in the factor, with a knot where each value meets a bound.
    knots = np.unique(np.array([lows, highs])[:, values > 0] / values[values > 0])
    return scale(np.interp(total, [scale(knot).sum() for knot in knots], knots))


def _select_step(models: Sequence[ChannelModel], path: Array, cost_limit: float | None) -> int:
    """Return the last column of `path` that is unlikely to lose against the first one.

    If no such column meets `cost_limit`, return the first column that does, or the last one.
    """
    posteriors = [model.posterior for model in models]
    # Independent priors all but rule out high saturation in every channel, so it is a hypothesis
    # of its own, with a prior probability of one half.
    alternatives, bayes_factors = zip(
        *(p.assume_high_saturation() for p in posteriors), strict=True
    )
    weight = expit(np.log(bayes_factors).sum())
    risks = [_estimate_loss_probabilities(items, path) for items in (posteriors, alternatives)]
    is_safe = np.average(risks, axis=0, weights=[1 - weight, weight]) <= MAX_LOSS_PROBABILITY
    means = np.sum(
        [p.predict(budgets) for p, budgets in zip(posteriors, path, strict=True)], axis=0
    )
    meets_limit = path.sum(axis=0) <= cost_limit * means if cost_limit else np.ones_like(is_safe)
    meets_limit[-1] = True
    return int(max(np.flatnonzero(is_safe)[-1], meets_limit.argmax()))


def _estimate_loss_probabilities(posteriors: Sequence[ResponsePosterior], path: Array) -> Array:
    """Return the probability that each column of `path` loses `MAX_LOSS` against the first one."""
    rng, samples = np.random.default_rng(0), np.zeros((NUM_POSTERIOR_SAMPLES, path.shape[1]))
    for posterior, budgets in zip(posteriors, path, strict=True):
        samples += posterior.sample_outcomes(rng, budgets, NUM_POSTERIOR_SAMPLES)
    return (samples < (1 - MAX_LOSS) * samples[:, :1]).mean(axis=0)
