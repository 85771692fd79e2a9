"""A power-law model of a campaign's cost and value near its multiplier, fitted to past ticks.

Amounts are in money and conversions, so the model stays valid if the budget or CPA limit changes.
The supply is the predicted conversions of a whole episode's traffic, at one tick's mean value.
"""

import math

import numpy as np

from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.numeric import clip, safe_divide
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Record

SUPPLY_WEIGHTS = np.array([0.0, 1.0, 1.0])
"""Per estimator: 1 if a change in mean value scales every value, 0 if outliers cause it."""
TIME_CONSTANTS = np.array([0.5, 0.25, 0.03])
"""Per estimator: the fraction of an episode's traffic over which past ticks lose their weight."""
ESTIMATOR_COUNT = len(TIME_CONSTANTS)
MAX_LOG_STEP = 1.5
"""The bound on a planned change of log λ, which is also the change while no auction is won."""

LOCAL_MODEL = make_record_dtype(
    log_multiplier="f8",  # of the last tick with bids, to which the rates refer
    log_supply="f8",  # of that tick
    paid_tick_count="f8",
    payment_ratio="f8",  # a moving average of cost / (λ * value), which is 1 at first price
    supply_share="f8",  # a moving average of the fraction of the supply that was won
    cost_elasticity="f8",
    value_elasticity="f8",
    weights=("f8", ESTIMATOR_COUNT),  # the traffic on which each estimator's rates are based
    cost_rates=("f8", ESTIMATOR_COUNT),  # per episode of traffic
    value_rates=("f8", ESTIMATOR_COUNT),
    last_errors=("f8", ESTIMATOR_COUNT),  # the relative error of the last tick's predicted cost
    error_variances=("f8", ESTIMATOR_COUNT),
    move_squares="f8",  # a decaying sum of the squared changes in the log bid of a mean value
    move_error_products="f8",  # the same of each change times the error that followed
)
"""All fields are 0 at the start of a campaign."""


@jit_function
def update_local_model(
    model: Record,
    log_multiplier: float,
    log_supply: float,
    traffic: float,
    cost: float,
    value: float,
) -> None:
    """Add a tick. `traffic` is its positive fraction of an episode's expected impressions."""
    if model.paid_tick_count:
        multiplier_change = log_multiplier - model.log_multiplier
        _move_reference(model, multiplier_change, log_supply - model.log_supply, traffic, cost)
    model.log_multiplier, model.log_supply = log_multiplier, log_supply
    if cost > 0 and value > 0:
        payment_ratio = cost / (value * math.exp(log_multiplier))
        _update_elasticities(model, payment_ratio, value / (traffic * math.exp(log_supply)))
    if model.paid_tick_count:
        for i in range(ESTIMATOR_COUNT):
            weight = model.weights[i]
            model.weights[i] = weight + traffic
            model.cost_rates[i] = (weight * model.cost_rates[i] + cost) / model.weights[i]
            model.value_rates[i] = (weight * model.value_rates[i] + value) / model.weights[i]


@jit_inline
def compute_first_price_weight(model: Record) -> float:
    """Return 1 if winners pay their bids, 0 if they pay clearly less, and a fraction between."""
    return clip((model.payment_ratio - 0.96) / 0.035, 0.0, 1.0)


@jit_function
def solve_limits(
    model: Record, index: int, log_supply: float, budget_rate: float, margin_rate: float, cpa: float
) -> tuple[float, float]:
    """Return the log λ that exhausts the budget, and the one that ends at the CPA limit.

    Args:
        model: A model with at least one paid tick.
        index: The estimator to use.
        log_supply: The logarithm of the supply to assume for the rest of the episode.
        budget_rate: The remaining budget divided by the remaining traffic.
        margin_rate: The cost that the CPA limit still allows for past wins, divided likewise.
        cpa: The limit on the cost per predicted conversion.
    """
    supply_change = SUPPLY_WEIGHTS[index] * (log_supply - model.log_supply)
    elasticity, cost_rate = model.cost_elasticity, max(model.cost_rates[index], 1e-200)
    equal_bid_log_multiplier = model.log_multiplier - supply_change
    budget_step = math.log(max(budget_rate, 1e-200) / cost_rate) / elasticity
    # One Newton step on: log(cost) = log(worth + margin), all per unit of remaining traffic.
    worth_rate = max(cpa * model.value_rates[index] * math.exp(supply_change), 1e-200)
    allowed_rate = worth_rate + max(margin_rate, -0.4 * worth_rate)
    slope = elasticity - model.value_elasticity * min(worth_rate / allowed_rate, 1.0)
    cpa_step = math.log(allowed_rate / cost_rate) / slope
    return equal_bid_log_multiplier + budget_step, equal_bid_log_multiplier + cpa_step


@jit_inline
def _move_reference(
    model: Record, multiplier_change: float, supply_change: float, traffic: float, cost: float
) -> None:
    """Extrapolate the rates to a new tick, discount them, and record the errors of its `cost`."""
    move = error = 0.0
    for i in range(ESTIMATOR_COUNT):
        level_change = SUPPLY_WEIGHTS[i] * clip(supply_change, -4.0, 4.0)
        move = clip(multiplier_change + level_change, -4.0, 4.0)
        cost_change = model.cost_elasticity * move
        model.cost_rates[i] *= math.exp(cost_change)
        model.value_rates[i] *= math.exp(model.value_elasticity * move + level_change)
        model.weights[i] /= (1 + traffic / TIME_CONSTANTS[i]) * (1 + cost_change**2 / 2)
        predicted_cost = model.cost_rates[i] * traffic
        model.last_errors[i] = error = 2 * safe_divide(cost - predicted_cost, cost + predicted_cost)
        ema_weight = max(1 / model.paid_tick_count, 0.1)
        model.error_variances[i] += ema_weight * (error * error - model.error_variances[i])
    model.move_squares = 0.97 * model.move_squares + move * move
    model.move_error_products = 0.97 * model.move_error_products + move * error


@jit_inline
def _update_elasticities(model: Record, payment_ratio: float, supply_share: float) -> None:
    """At second price, the marginal CPA is λ, so a power law has elasticity 1 / (1 - ratio).

    Curves flatten as the supply runs out. At first price, the ratio says nothing about them.
    """
    model.paid_tick_count += 1
    ema_weight = max(1 / model.paid_tick_count, 0.2)
    model.payment_ratio += ema_weight * (min(payment_ratio, 1.0) - model.payment_ratio)
    model.supply_share += ema_weight * (min(supply_share, 0.99) - model.supply_share)
    first_price_weight = compute_first_price_weight(model)
    cpa_elasticity = math.sqrt(math.sqrt(1 - model.supply_share))
    elasticity = clip(cpa_elasticity / (1.01 - model.payment_ratio), 0.8, 4.5)
    elasticity += first_price_weight * (3 - 2 * model.supply_share - elasticity)
    cpa_elasticity += first_price_weight * (1 - cpa_elasticity)
    model.cost_elasticity = elasticity
    model.value_elasticity = max(elasticity - cpa_elasticity, 0.0)
