"""What one seat does in a tick of the synthetic market, before and after the auctions.

Each function takes one seat's records, so a loop over seats or one thread per seat can call it.
"""

import math

from autobid_env.auction.chunks import get_tick_key
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.base.delays import schedule_reports
from autobid_env.bidding.market.generator import sample_value_distribution
from autobid_env.bidding.market.state import NO_FORECAST, NOISY_FORECAST, SEAT_GOAL
from autobid_env.bidding.market.traffic import VALUE_SHOCK
from autobid_env.bidding.seat import get_remaining_budget, record_auction_totals
from autobid_env.bidding.state import NO_BID_BUFFER
from autobid_env.bidding.statistics import PRICE, get_last_stat, set_forecast
from autobid_env.bidding.streams import (
    CONVERSION_STREAM,
    DELAY_STREAM,
    FORECAST_STREAM,
    PARTICIPATION_STREAM,
    PREDICTION_BIAS_STREAM,
)
from autobid_env.utils.jit import jit_function, jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.rng import Key, sample_normal, sample_poisson, sample_uniform, split_key
from autobid_env.utils.types import Array, Record

FORECAST_NOISE_STD = 0.25
"""The standard deviation of the logarithm of a noisy forecast divided by the exact one."""


@jit_inline
def scale_campaign(seat: Record, params: Record) -> None:
    """Apply an episode's settings to the budget, CPA limit and goal of a seat's template."""
    stats = seat.stats
    if seat.has_default_budget:
        stats.budget = stats.budget * params.size_factor * params.budget_scale * params.days
        if not seat.is_player and params.rival_participation > 0:
            stats.budget /= params.rival_participation
    if seat.has_default_cpa:
        stats.cpa = stats.cpa * params.cpa_scale / params.density
    if seat.is_player:
        stats.budget *= params.budget_ratio
        if params.goal != SEAT_GOAL:
            stats.goal = params.goal
    stats.expected_daily_impressions = params.impressions * params.days


@jit_kernel
def scale_campaigns(seats: Array, params: Array) -> None:
    """Call `scale_campaign` on each of `seats`, with the first record of `params`."""
    for index in range(seats.size):
        scale_campaign(seats[index], params[0])


@jit_inline_ir
def reset_seat(seat: Record, seat_index: int, params: Record, key: Key) -> None:
    """Complete a seat's template for the episode of `key`, and sample a player's hidden bias."""
    scale_campaign(seat, params)
    draw = sample_uniform(split_key(key, PARTICIPATION_STREAM), seat_index)
    seat.is_absent = not seat.is_player and draw >= params.rival_participation
    seat.bias, seat.hides_lost_prices = params.bias, seat.is_player and not params.price_feedback
    seat.estimated_impressions = seat.stats.expected_daily_impressions
    seat.estimated_mean_value = params.mean_conversion_rate * params.bias
    if seat.is_player and params.prediction_bias_std > 0:
        bias_key = split_key(split_key(key, PREDICTION_BIAS_STREAM), seat_index)
        seat.bias *= math.exp(params.prediction_bias_std * sample_normal(bias_key))


@jit_inline_ir
def begin_seat_tick(
    seat: Record,
    params: Record,
    context: Record,
    impression_count: int,
    price_shock_factor: float,
    budget_state: Record,
    bid_params: Record,
) -> None:
    """Set the seat's `budget_state` and `bid_params` from its multiplier and remaining budget."""
    distribution, stats = seat.value_distribution, seat.stats
    # The multiplier is set, so the exact values that `record_tick` stores replace the forecast.
    set_forecast(stats, stats.tick_traffic_fraction, impression_count, distribution.mean_value)
    rival_factor = 0.0 if seat.is_absent else price_shock_factor * params.rival_bid_scale
    seat.bid_factor = 1.0 if seat.is_player else rival_factor
    bid_params.is_absent = seat.is_absent
    seat.multiplier *= seat.bid_factor
    bid_params.has_prediction_noise = seat.is_player and params.prediction_noise_std > 0
    bid_params.exposed_rate_sum = bid_params.exposed_noisy_rate_sum = 0.0
    if seat.bid_buffer_offset == NO_BID_BUFFER:
        max_noise_factor = params.max_noise_factor if seat.is_player else 1.0
        bid_scale = seat.multiplier * seat.bias
        max_unscaled_bid = distribution.max_rate * max_noise_factor
    else:
        bid_scale, max_unscaled_bid = seat.noise_factor * seat.bid_factor, seat.max_bid
    budget, max_bid = get_remaining_budget(seat), bid_scale * max_unscaled_bid
    reset_budget_state(context, budget_state, budget, max_bid, seat.reserve, seat.rank_weight)
    if budget_state.bid_cap == 0:
        seat.multiplier = 0.0
    bid_params.rate_mean, bid_params.rate_std = distribution.rate_mean, distribution.rate_std
    bid_params.bid_scale = bid_scale * seat.rank_weight
    bid_params.bid_buffer_offset = seat.bid_buffer_offset


@jit_inline_ir
def end_seat_tick(
    seat: Record,
    bidder_index: int,
    params: Record,
    key: Key,
    context: Record,
    sampled_count: int,
    budget_state: Record,
    bid_params: Record,
    delay_schedule: Array,
    pending_reports: Array,
) -> float:
    """Record the tick's totals from `budget_state`, and return the seat's reward."""
    tick, sample_weight = seat.stats.tick, context.sample_weight
    if params.sample < 1:  # resample the conversions for all the impressions that were skipped
        conversion_key = split_key(get_tick_key(key, CONVERSION_STREAM, tick), bidder_index)
        mean = budget_state.expected_conversions * sample_weight
        budget_state.conversions = sample_poisson(conversion_key, mean)
    if delay_schedule.size > 0:  # replace the tick's conversions by those that it reports
        delay_key = split_key(get_tick_key(key, DELAY_STREAM, tick), bidder_index)
        conversions = budget_state.conversions
        schedule_reports(
            delay_schedule, tick, params.ticks, delay_key, conversions, pending_reports
        )
        budget_state.conversions = pending_reports[tick, 0]
        seat.pending_conversions += conversions - budget_state.conversions
    price = get_last_stat(seat.stats, PRICE)
    if seat.hides_lost_prices:
        if budget_state.spend > 0 and budget_state.wins > 0:
            price = budget_state.spend / (budget_state.wins * sample_weight)
    elif sampled_count:
        price = context.clearing_price_sum / sampled_count
    seat.last_value_ratio = seat.bias
    if bid_params.exposed_noisy_rate_sum > 0:
        seat.last_value_ratio *= bid_params.exposed_noisy_rate_sum / bid_params.exposed_rate_sum
    return record_auction_totals(seat, budget_state, sample_weight, seat.last_value_ratio, price)


@jit_inline_ir
def update_seat_forecast(
    seat: Record,
    seat_index: int,
    params: Record,
    key: Key,
    traffic_profile: Array,
    shock_factors: Array,
    impression_counts: Array,
    normal_table: Array,
) -> None:
    """Sample the seat's value distribution for the next tick, and store the forecast."""
    stats, distribution = seat.stats, seat.value_distribution
    tick = stats.tick
    if tick >= stats.tick_count:
        set_forecast(stats, 0.0, 0.0, stats.forecast_mean_value)
        return
    shock_factor = shock_factors[tick, VALUE_SHOCK]
    distribution.mean_value = seat.bias * sample_value_distribution(
        distribution, params, key, normal_table, seat_index, tick, shock_factor
    )
    if seat.is_player and params.forecast_type == NO_FORECAST:
        _extrapolate_forecast(seat, traffic_profile[tick])
        return
    set_forecast(stats, traffic_profile[tick], impression_counts[tick], distribution.mean_value)
    if seat.is_player and params.forecast_type == NOISY_FORECAST:
        _add_forecast_noise(stats, split_key(get_tick_key(key, FORECAST_STREAM, tick), seat_index))


@jit_function
def _extrapolate_forecast(seat: Record, traffic_fraction: float) -> None:
    """Extrapolate the last non-empty tick along the traffic profile, as `Controller` does."""
    stats = seat.stats  # its forecast fields still hold the last tick's exact values
    if stats.forecast_impressions > 0 and stats.tick_traffic_fraction > 0:
        seat.estimated_impressions = stats.forecast_impressions / stats.tick_traffic_fraction
        seat.estimated_mean_value = stats.forecast_mean_value
    impressions = seat.estimated_impressions * traffic_fraction
    set_forecast(stats, traffic_fraction, impressions, seat.estimated_mean_value)


@jit_function
def _add_forecast_noise(stats: Record, key: Key) -> None:
    stats.forecast_impressions *= math.exp(FORECAST_NOISE_STD * sample_normal(split_key(key, 0)))
    stats.forecast_mean_value *= math.exp(FORECAST_NOISE_STD * sample_normal(split_key(key, 1)))
