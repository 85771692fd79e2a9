"""Estimate a campaign's prediction bias from its reported conversions, one tick at a time.

The calibration is the true conversion rate divided by the predicted one. Its prior is a mixture of
two gamma distributions with mean 1, and reports are overdispersed Poisson counts.
"""

import math

import numpy as np

from autobid_env.base.delays import Delay
from autobid_env.base.problem import Problem
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.numeric import safe_divide
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array, Record

CALIBRATED_SHAPE, BIASED_SHAPE = 400.0, 5.0
"""The shapes of the prior's components, whose standard deviations are 0.05 and 0.45."""
BIASED_PROBABILITY = 0.3
"""The prior probability of the wide component."""
MIN_REPORT_COUNT = 3
"""The number of reports from which their dispersion can be estimated."""
_COMPONENT_COUNT, _SNAPSHOT_COUNT = 4, 10

DELAY_PARAMS = make_record_dtype(
    weights=("f8", _COMPONENT_COUNT),  # of the exponential components
    half_tick_survivals=("f8", _COMPONENT_COUNT),  # P(a component's delay exceeds half a tick)
    min_delay_ticks="f8",
    ticks_per_report="f8",
    ticks_per_snapshot="i8",
)

BIAS_STATE = make_record_dtype(
    tick_count="i8",
    value="f8",  # the predicted conversions won
    pending_values=("f8", _COMPONENT_COUNT),  # the part of `value` in each component's delay
    snapshots=("f8", _SNAPSHOT_COUNT),  # a ring buffer of `value` minus the pending values
    report_count="i8",
    expected="f8",  # the conversions that unbiased predictions would have reported
    reported="f8",
    expected_squares="f8",  # this and the next two fields are sums over reports
    reported_squares="f8",
    cross_products="f8",
)
"""All fields are 0 at the start of a campaign."""


def make_delay_params(problem: Problem | None = None) -> Array:
    """Return `DELAY_PARAMS` of shape (1,) for `problem.delay`, or else for immediate reports."""
    delay: Delay = getattr(problem, "delay", None) or Delay()
    hours_per_tick, params = 24 / getattr(problem, "ticks", 1), np.zeros(1, DELAY_PARAMS)
    components = np.array(sorted(zip(delay.means, delay.weights, strict=True)))
    groups = np.array_split(components, min(len(components), _COMPONENT_COUNT))
    for index, group in enumerate(groups):  # similar components merge if there are too many
        mean_hours = max(np.average(group[:, 0], weights=group[:, 1]), 1e-9)
        params["weights"][0, index] = group[:, 1].sum()
        params["half_tick_survivals"][0, index] = math.exp(-hours_per_tick / 2 / mean_hours)
    params["min_delay_ticks"] = min_delay_ticks = delay.least / hours_per_tick
    params["ticks_per_report"] = max(delay.batch / hours_per_tick, 1.0)
    params["ticks_per_snapshot"] = max(math.ceil(min_delay_ticks / (_SNAPSHOT_COUNT - 2)), 1)
    return params


@jit_function
def record_conversions(state: Record, params: Record, value: float, conversions: float) -> None:
    """Add a tick that won `value` predicted conversions, and in which `conversions` arrived."""
    state.tick_count += 1
    state.value += value
    matured_value = state.value
    for i in range(_COMPONENT_COUNT):
        survival = params.half_tick_survivals[i]
        pending_value = state.pending_values[i] * survival + params.weights[i] * value
        state.pending_values[i] = pending_value * survival
        matured_value -= state.pending_values[i]
    if state.tick_count % params.ticks_per_snapshot == 0:
        index = state.tick_count // params.ticks_per_snapshot
        state.snapshots[index % _SNAPSHOT_COUNT] = matured_value
    new_expected = 0.0
    if (state.tick_count + 1e-6) % params.ticks_per_report < 1:
        new_expected = max(_interpolate_snapshots(state, params) - state.expected, 0.0)
    state.report_count += new_expected > 0
    state.expected += new_expected
    state.reported += conversions
    state.expected_squares += new_expected * new_expected
    state.reported_squares += conversions * conversions
    state.cross_products += new_expected * conversions


@jit_function
def estimate_calibration(state: Record) -> tuple[float, float]:
    """Return the posterior mean of the calibration, and its standard deviation over that mean.

    Until a conversion is reported this is the prior, since the campaign may not track them.
    """
    reported = expected = 0.0
    if state.reported > 0 and state.expected > 0:
        dispersion = _estimate_dispersion(state)
        reported, expected = state.reported / dispersion, state.expected / dispersion
    log_odds = math.log(BIASED_PROBABILITY / (1 - BIASED_PROBABILITY))
    log_odds += _compute_log_evidence(BIASED_SHAPE, reported, expected)
    log_odds -= _compute_log_evidence(CALIBRATED_SHAPE, reported, expected)
    probability = 1 / (1 + math.exp(min(-log_odds, 50.0)))
    mean = second_moment = 0.0
    for shape, weight in ((BIASED_SHAPE, probability), (CALIBRATED_SHAPE, 1 - probability)):
        component_mean = (shape + reported) / (shape + expected)
        mean += weight * component_mean
        second_moment += weight * component_mean**2 * (1 + 1 / (shape + reported))
    return mean, math.sqrt(max(second_moment / mean**2 - 1, 0.0))


@jit_inline
def _interpolate_snapshots(state: Record, params: Record) -> float:
    """Return the value that had matured `params.min_delay_ticks` ago."""
    position = max(state.tick_count - params.min_delay_ticks, 0.0) / params.ticks_per_snapshot
    index, snapshots = int(position), state.snapshots
    if position == 0:
        return 0.0
    earlier, later = snapshots[index % _SNAPSHOT_COUNT], snapshots[(index + 1) % _SNAPSHOT_COUNT]
    return float(earlier + (position - index) * (later - earlier))


@jit_inline
def _estimate_dispersion(state: Record) -> float:
    """Return the reports' variance over their mean: 1 for counts, and more for revenue."""
    if state.report_count < MIN_REPORT_COUNT:  # assume the worst: each report is one conversion
        return max(state.reported_squares / state.reported, 1.0)
    ratio = state.reported / state.expected
    squared_error = state.reported_squares - 2 * ratio * state.cross_products
    squared_error += ratio**2 * state.expected_squares
    degrees_of_freedom_fraction = 1 - 1 / state.report_count
    return max(safe_divide(squared_error, state.reported * degrees_of_freedom_fraction), 1.0)


@jit_inline
def _compute_log_evidence(shape: float, reported: float, expected: float) -> float:
    """Return the log marginal likelihood, less the terms that do not depend on `shape`."""
    prior_term = shape * math.log(shape) - math.lgamma(shape)
    posterior_shape = shape + reported
    return prior_term + math.lgamma(posterior_shape) - posterior_shape * math.log(shape + expected)
