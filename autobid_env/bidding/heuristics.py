"""The rule-based bidders, as compiled functions of one seat's state and default observation.

Each returns a bid ratio: the multiplier divided by the CPA limit. `policies.py` documents the
parameters.
"""

import math

import numpy as np

from autobid_env.bidding.observations import (
    BUDGET_LEFT,
    CPA_RATIO,
    HAS_CPA_CAP,
    HAS_CPA_FLOOR,
    LAST_CPA_RATIO,
    LAST_PACE,
    LAST_TRAFFIC,
    MARGIN,
    TRAFFIC_LEFT,
)
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.rng import sample_uniform
from autobid_env.utils.types import Array, Record

NO_HEURISTIC, CONSTANT, RANDOM, PID, PACER, ONLINE_LP = range(6)

HEURISTIC_STATE = make_record_dtype(
    heuristic_id="i8",
    # Parameters, named as in the configs of `policies.py`. Each heuristic reads only some.
    ratio="f8",
    initial_ratio="f8",
    proportional="f8",
    integral="f8",
    derivative="f8",
    gain="f8",
    max_ratio="f8",
    cpa_slack_gain="f8",
    ema_window="f8",
    max_step_ratio="f8",
    spread="f8",
    # State, which is 0 at the start of an episode.
    last_ratio="f8",
    error_integral="f8",
    last_error="f8",
    cost_rate="f8",  # budgets spent per day of traffic, at `last_ratio`
    worth_rate="f8",  # worth won per day of traffic, in budgets, at `last_ratio`
    draw_count="i8",
    key="u8",
)

MIN_BID_RATIO, MAX_BID_RATIO = 1e-3, 1e3
"""The range of the feedback heuristics, wide enough for very large and very small budgets."""
MIN_BINDING_PACE = 0.75
"""The budget counts as binding if the fraction spent is at least this times the elapsed traffic."""


@jit_inline
def needs_observation(state: Record) -> bool:
    """Return whether the heuristic reads the observation, which costs more than the heuristic."""
    return bool(state.heuristic_id > RANDOM)


@jit_function
def compute_bid_ratio(state: Record, observation: Array) -> float:
    """Run the heuristic `state.heuristic_id` for one tick, and update `state`."""
    if state.heuristic_id == CONSTANT:
        return float(state.ratio)
    if state.heuristic_id == PID:
        return _compute_pid_ratio(state, observation)
    if state.heuristic_id == PACER:
        return _compute_pacer_ratio(state, observation)
    if state.heuristic_id == ONLINE_LP:
        return _compute_online_lp_ratio(state, observation)
    return _sample_random_ratio(state)


@jit_inline
def calibrate_observation(observation: Array, calibration: float) -> None:
    """Rewrite the features that the heuristics read, for predictions times `calibration`."""
    spent = 1 - _get_feature(observation, BUDGET_LEFT)
    observation[MARGIN] += (calibration - 1) * (_get_feature(observation, MARGIN) + spent)
    for index in (CPA_RATIO, LAST_CPA_RATIO):
        observation[index] = _get_feature(observation, index) / calibration


@jit_inline
def rescale_worth(state: Record, observation: Array, factor: float) -> None:
    """Convert `state` for worth that is `factor` times as high.

    If the budget binds, the ratio is rescaled so that bids stay the same. Otherwise they follow.
    """
    spent = 1 - _get_feature(observation, BUDGET_LEFT)
    if spent > MIN_BINDING_PACE * (1 - _get_feature(observation, TRAFFIC_LEFT)):
        state.last_ratio /= factor
        state.worth_rate *= factor


@jit_inline
def rescale_last_ratio(state: Record, factor: float) -> None:
    """Continue as if the last ratio had been `factor` times as high, which prevents windup."""
    if state.heuristic_id == PID and state.integral > 0:
        state.error_integral += math.log(factor) / state.integral
    elif state.last_ratio > 0:
        _move_last_ratio(state, state.last_ratio * factor)


@jit_inline
def _compute_pid_ratio(state: Record, observation: Array) -> float:
    """Control log(ratio) by the lag of spend behind traffic, or by the slack in the CPA limit."""
    elapsed_traffic = 1 - _get_feature(observation, TRAFFIC_LEFT)
    error = elapsed_traffic - (1 - _get_feature(observation, BUDGET_LEFT))
    if observation[HAS_CPA_CAP]:
        cpa_slack = (1 - _get_feature(observation, CPA_RATIO)) * elapsed_traffic
        error = cpa_slack if observation[HAS_CPA_FLOOR] else min(error, cpa_slack)
    last_traffic = _get_feature(observation, LAST_TRAFFIC)
    slope = (error - state.last_error) / last_traffic if last_traffic > 0 else 0.0
    state.error_integral += error * last_traffic
    state.last_error = error
    control = (
        state.proportional * error
        + state.integral * state.error_integral
        + state.derivative * max(-1.0, min(slope, 1.0))
    )
    return _clip_ratio(state.initial_ratio * math.exp(min(control, 20.0)))


@jit_inline
def _compute_pacer_ratio(state: Record, observation: Array) -> float:
    """Adjust the ratio towards the pace that spreads the remaining budget over the traffic."""
    ratio = state.last_ratio if state.last_ratio > 0 else state.initial_ratio
    traffic_left = max(_get_feature(observation, TRAFFIC_LEFT), 1e-6)
    target_pace = _get_feature(observation, BUDGET_LEFT) / traffic_left
    if target_pace > 0:
        # The step size is relative to the remaining traffic, so it grows towards the episode's end.
        step_size = state.gain * _get_feature(observation, LAST_TRAFFIC) / traffic_left
        change = step_size * (1 - _get_feature(observation, LAST_PACE) / target_pace)
        ratio *= 1 + max(-0.4, min(change, 0.4))
    if observation[HAS_CPA_CAP]:
        # Conversions bought below the CPA limit leave slack for later ones above it.
        cpa_ratio = _get_feature(observation, CPA_RATIO)
        cpa_slack = (1 - cpa_ratio) * (1 - traffic_left) / traffic_left if cpa_ratio > 0 else 0.0
        ratio_cap = state.max_ratio * max(0.5, min(1 + state.cpa_slack_gain * cpa_slack, 2.0))
        ratio = ratio_cap if observation[HAS_CPA_FLOOR] else min(ratio, ratio_cap)
    state.last_ratio = _clip_ratio(ratio)
    return float(state.last_ratio)


@jit_inline
def _compute_online_lp_ratio(state: Record, observation: Array) -> float:
    """Solve the linear program of the remaining episode, on curves fitted to recent ticks.

    The optimum is the highest multiplier at which the budget and the CPA limit hold. At x times
    the last multiplier, cost is modeled as x^4 times as much. Worth is then x^3 times as much,
    because the marginal CPA equals the multiplier.
    """
    if state.last_ratio == 0:  # the prior: `initial_ratio` spends the budget exactly
        state.last_ratio, state.cost_rate = state.initial_ratio, 1.0
        state.worth_rate = 4 / 3 / state.initial_ratio
    ratio, last_traffic = state.last_ratio, _get_feature(observation, LAST_TRAFFIC)
    if last_traffic == 0:
        return float(ratio)
    pace = _get_feature(observation, LAST_PACE)
    cpa_ratio = _get_feature(observation, LAST_CPA_RATIO)
    last_worth_rate = pace / cpa_ratio if cpa_ratio > 0 else 0.0
    ema_weight = last_traffic / (last_traffic + state.ema_window)
    cost_rate = state.cost_rate + ema_weight * (pace - state.cost_rate)
    worth_rate = state.worth_rate + ema_weight * (last_worth_rate - state.worth_rate)

    x = max_step_ratio = state.max_step_ratio
    if cost_rate > 0:
        traffic_left = max(_get_feature(observation, TRAFFIC_LEFT), 1e-6)
        budget_left = _get_feature(observation, BUDGET_LEFT)
        x = math.sqrt(math.sqrt(budget_left / (traffic_left * cost_rate)))
        if observation[HAS_CPA_CAP]:
            # One Newton step from x = 1 on: margin / x^3 + worth_rate - cost_rate * x = 0.
            margin = _get_feature(observation, MARGIN) / traffic_left
            x_at_limit = 1 + (margin + worth_rate - cost_rate) / (cost_rate + 3 * max(margin, 0.0))
            x = x_at_limit if observation[HAS_CPA_FLOOR] else min(x, x_at_limit)
    state.cost_rate, state.worth_rate = cost_rate, worth_rate
    _move_last_ratio(state, ratio * max(1 / max_step_ratio, min(x, max_step_ratio)))
    return float(state.last_ratio)


@jit_inline
def _move_last_ratio(state: Record, ratio: float) -> None:
    """Set `last_ratio`, and extrapolate the cost and worth rates to it."""
    ratio = _clip_ratio(ratio)
    x, state.last_ratio = ratio / state.last_ratio, ratio
    state.cost_rate = state.cost_rate * (x * x) * (x * x)
    state.worth_rate = state.worth_rate * (x * x) * x


@jit_inline
def _sample_random_ratio(state: Record) -> float:
    draw = sample_uniform(state.key, state.draw_count)
    state.draw_count += 1
    return float(state.spread ** (2 * draw - 1))


@jit_inline
def _get_feature(observation: Array, index: int) -> np.float64:
    """Return a feature as float64, so that arithmetic rounds the same with the JIT on or off."""
    return np.float64(observation[index])


@jit_inline
def _clip_ratio(ratio: float) -> float:
    return max(MIN_BID_RATIO, min(ratio, MAX_BID_RATIO))
