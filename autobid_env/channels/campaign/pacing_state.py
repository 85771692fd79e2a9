"""The state of the channel policies. A pacer is one seat under one such policy.

Costs are in daily budgets, and so is worth, which is conversions times the CPA limit. A bid ratio
is a multiplier divided by the CPA limit.
"""

from autobid_env.utils.records import make_record_dtype

NO_PACER, UNIFIED, PER_CHANNEL, BASE_OFFSET, LEAD_CHANNEL = range(5)
"""The values of `rule_id`."""
AUTOMATIC_LEAD = -1
"""The `lead_index` that selects the channel with the most predicted conversions."""

PACER_PARAMS = make_record_dtype(
    rule_id="i8",
    correct_for_delay="?",
    prior_conversions="f8",
    ema_window="f8",
    elasticity="f8",
    max_step_ratio="f8",
    lead_index="i8",
    days="i8",
    scored_days="i8",
    daily_impressions="i8",
    has_channel_budgets="?",
)
"""The hyperparameters, and the environment settings that an advertiser knows."""

PACER = make_record_dtype(
    params=PACER_PARAMS,
    cpa="f8",
    base_ratio="f8",  # the pooled bid ratio of base-offset
    # The other fields are computed from each tick's observation.
    has_started="?",
    is_day_start="?",
    has_cpa_cap="?",
    has_cpa_floor="?",
    days_left="f8",
    budget_left="f8",
    conversions_per_budget="f8",  # the daily budget / CPA limit, which converts worth
    pooled_calibration="f8",  # reported / predicted conversions on all channels, shrunk towards 1
)

PACER_CHANNEL = make_record_dtype(
    budget="f8",
    shading="f8",  # base-offset's factor on bids
    bid_ratio="f8",
    cost_rate="f8",  # the cost of a whole day at bid_ratio
    predicted_worth_rate="f8",  # the predicted worth of a whole day at bid_ratio
    planned_spend="f8",  # today's budget under SPB
    exploration_factor="f8",  # today's factor on spend under SPB
    # The other fields are computed from each tick's observation.
    share="f8",
    supply="f8",
    traffic_left="f8",
    spend_today="f8",
    can_increase="?",  # the channel has budget left, and its win rate is not saturated
    reported_conversions="f8",
    due_conversions="f8",
    calibration="f8",  # reported / predicted conversions, shrunk towards pooled_calibration
    worth_rate="f8",  # calibrated
    scored_cost="f8",
    scored_worth="f8",  # calibrated
)
"""The state of one pacer on one channel."""
