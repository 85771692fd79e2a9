"""The records of a live campaign. Saved states hold them by field name."""

from autobid_env.bidding.statistics import CAMPAIGN_STATS, FEEDBACK
from autobid_env.utils.records import make_record_dtype

MAX_AMOUNT = 1e30
"""The largest valid amount. As a `max_step_ratio`, it means that steps are unbounded."""
UNKNOWN = -1.0
"""An amount that the caller omitted. Valid amounts are not negative, and JSON has no NaN."""

SETTINGS = make_record_dtype(
    budget="f8",
    cpa="f8",
    impressions="f8",
    mean_value="f8",
    goal="i8",  # an index into GOALS
    min_budget="f8",
    min_multiplier="f8",
    max_multiplier="f8",
    max_step_ratio="f8",
    seed="u8",
)

CAMPAIGN = make_record_dtype(
    stats=CAMPAIGN_STATS,
    feedback=("f8", len(FEEDBACK)),  # what the policy receives in this tick
    multiplier="f8",  # the policy's, for this tick
    issued_multiplier="f8",  # the latest one that was returned or recorded, or UNKNOWN
    last_positive_multiplier="f8",  # of a completed tick, or 0 before the first
    cost="f8",  # this and the next two fields are totals, with restatements and overspend
    value="f8",
    conversions="f8",
    conversion_backlog="f8",  # the part of `conversions` that the policy has not received
    unobserved_value="f8",  # the part of `value` that the policy never receives
    requested_impressions="f8",  # this and the next field are the caller's forecast, or UNKNOWN
    requested_mean_value="f8",
    estimated_impressions="f8",  # of all days, extrapolated from tick `estimate_tick`
    estimated_mean_value="f8",
    estimate_tick="i8",
)

REPORT = make_record_dtype(
    impressions="f8",
    mean_value="f8",
    wins="f8",
    cost="f8",
    value="f8",
    price="f8",
    conversions="f8",
    multiplier="f8",
)
"""One campaign's totals of one tick. Any field can be UNKNOWN."""

MISSING_REPORT = make_record_dtype(index="i8", multiplier="f8")
"""A campaign that has no report for a completed tick, and the multiplier that it was given."""
