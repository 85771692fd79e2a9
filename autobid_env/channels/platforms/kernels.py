"""The kernels of a campaign on platforms. Each day, a platform buys its cheapest conversions."""

import math

import numpy as np

from autobid_env.base.compiled_simulator import update_cumulative_reward
from autobid_env.bidding.heuristics import NO_HEURISTIC, compute_bid_ratio
from autobid_env.bidding.score import COST_CAP, compute_score
from autobid_env.channels.platforms.generator import (
    CONVERSION_STREAM,
    sample_daily_price_factor,
    sample_platform_factors,
)
from autobid_env.channels.platforms.state import (
    CONVERSIONS,
    COST,
    EXPECTED_CONVERSIONS,
    NO_CONTROL,
    STAT_COUNT,
    WEIGHTED_MARGINAL_COST,
    PlatformsState,
)
from autobid_env.utils.jit import jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.rng import Key, sample_normal, sample_poisson, split_key
from autobid_env.utils.types import Array, ArrayTuple, Record

ROI_ACTION_BASE = 4.0
"""Action a sets an ROI target of the ROI floor * ROI_ACTION_BASE ** a."""
MAX_POISSON_MEAN = 1000
"""From this mean on conversions are normal, since a Poisson draw takes time linear in its mean."""


@jit_kernel
def reset_envs(env_indices: Array, state_arrays: ArrayTuple) -> None:
    """Sample each campaign's factors on its platforms."""
    state = PlatformsState(*state_arrays)
    for env_index in env_indices:
        key = state.episodes[env_index].key
        sample_platform_factors(state.params[0], key, state.platforms[env_index])


@jit_kernel
def step_envs(env_indices: Array, state_arrays: ArrayTuple, empty_observation: Array) -> None:
    """Simulate one day of each campaign that is not done."""
    state = PlatformsState(*state_arrays)
    params = state.params[0]
    for env_index in env_indices:
        if state.done[env_index]:
            state.rewards[env_index] = 0.0
            continue
        episode, action = state.episodes[env_index], state.actions[env_index]
        _update_action(episode, action, empty_observation)
        state.rewards[env_index] = _step_campaign(
            episode,
            state.platforms[env_index],
            action,
            params,
            state.supply_curves,
            state.normal_table,
        )
        state.done[env_index] = episode.day == params.days


@jit_inline
def _update_action(episode: Record, action: Array, empty_observation: Array) -> None:
    """Overwrite `action` from the campaign's heuristic, if any, and clip it to [-1, 1]."""
    for i in range(action.size):
        if episode.heuristic.heuristic_id != NO_HEURISTIC:
            bid_ratio = compute_bid_ratio(episode.heuristic, empty_observation)
            action[i] = math.log(bid_ratio) / math.log(ROI_ACTION_BASE)
        action[i] = max(-1.0, min(action[i], 1.0))


@jit_inline_ir
def _step_campaign(
    episode: Record,
    platforms: Array,
    action: Array,
    params: Record,
    supply_curves: Array,
    normal_table: Array,
) -> float:
    """Simulate one day of one campaign, and return its reward."""
    total_budget = params.budget * params.days
    requested_spend, remaining_budget = 0.0, total_budget - episode.spend
    for index in range(platforms.size):
        platform = platforms[index]
        platform.daily_price_factor = sample_daily_price_factor(
            platform, index, params, episode.key, episode.day, normal_table
        )
        spend = _compute_spend(platform, index, action, params, supply_curves[index])
        platform.last_day[COST] = spend
        requested_spend += spend
    conversion_key = split_key(split_key(episode.key, CONVERSION_STREAM), episode.day)
    expected_conversions = 0.0
    for index in range(platforms.size):
        platform = platforms[index]
        if requested_spend > remaining_budget:  # all platforms are cut back in proportion
            platform.last_day[COST] *= remaining_budget / requested_spend
        _buy_conversions(platform, supply_curves[index], split_key(conversion_key, index))
        expected_conversions += platform.totals[EXPECTED_CONVERSIONS]
    episode.spend = min(episode.spend + requested_spend, total_budget)
    episode.day += 1
    score = compute_score(expected_conversions, episode.spend, params.cpa, COST_CAP, params.gamma)
    return update_cumulative_reward(episode, score)


@jit_inline
def _compute_spend(
    platform: Record, platform_index: int, action: Array, params: Record, supply_curve: Array
) -> float:
    """Return the most that the platform can spend within its budget and its ROI target."""
    max_cost = supply_curve[COST, -1]
    if params.targets_offset != NO_CONTROL:
        roi_ratio = ROI_ACTION_BASE ** action[params.targets_offset + platform_index]
        cpa, slack = params.cpa / platform.daily_price_factor / roi_ratio, 0.0
        for k in range(1, supply_curve.shape[1]):
            last_cost, last_slack = supply_curve[COST, k - 1], slack
            slack = cpa * supply_curve[CONVERSIONS, k] - supply_curve[COST, k]
            if slack < 0:  # the target binds inside this segment, where the slack reaches 0
                segment_cost = supply_curve[COST, k] - last_cost
                max_cost = last_cost + segment_cost * last_slack / (last_slack - slack)
                break
    spend = max_cost * platform.volume_factor * platform.daily_price_factor
    if params.budgets_offset != NO_CONTROL:
        fraction = (1 + action[params.budgets_offset + platform_index]) / 2
        spend = min(spend, params.max_budget * fraction**params.budget_exponent)
    return float(spend)


@jit_inline
def _buy_conversions(platform: Record, supply_curve: Array, key: Key) -> None:
    """Complete `platform.last_day` from its cost, and add it to `platform.totals`."""
    stats, costs, conversions = platform.last_day, supply_curve[COST], supply_curve[CONVERSIONS]
    unscaled_cost = stats[COST] / (platform.volume_factor * platform.daily_price_factor)
    k = 1  # the marginal segment ends at point k, which must not be padding
    while k < costs.size - 1 and costs[k] <= unscaled_cost and conversions[k + 1] > conversions[k]:
        k += 1
    segment_cost, segment_conversions = costs[k] - costs[k - 1], conversions[k] - conversions[k - 1]
    fraction = min((unscaled_cost - costs[k - 1]) / segment_cost, 1.0) if segment_cost > 0 else 1.0
    mean = platform.volume_factor * (conversions[k - 1] + fraction * segment_conversions)
    stats[EXPECTED_CONVERSIONS] = mean
    stats[WEIGHTED_MARGINAL_COST] = (
        stats[COST] * platform.daily_price_factor * segment_cost / segment_conversions
    )
    if mean < MAX_POISSON_MEAN:
        stats[CONVERSIONS] = sample_poisson(key, mean)
    else:
        stats[CONVERSIONS] = np.rint(mean + math.sqrt(mean) * sample_normal(key))
    for stat in range(STAT_COUNT):
        platform.totals[stat] += stats[stat]


@jit_kernel
def write_price_factors(state_arrays: ArrayTuple, env_index: int, out: Array) -> None:
    """Write one campaign's daily price factors to `out`, of shape (days, platforms)."""
    state = PlatformsState(*state_arrays)
    params, key = state.params[0], state.episodes[env_index].key
    for day in range(out.shape[0]):
        for index in range(out.shape[1]):
            out[day, index] = sample_daily_price_factor(
                state.platforms[env_index, index], index, params, key, day, state.normal_table
            )
