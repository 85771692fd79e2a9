"""The advertiser's observation: the campaign's features, then each platform's features.

In the descriptions, "worth" is conversions times the CPA limit that the ROI floor implies, and
"budget" is the average daily budget.
"""

from autobid_env.base.features import Feature, clip_features
from autobid_env.channels.features import FeatureLayout
from autobid_env.channels.platforms.state import CONVERSIONS, COST, PlatformsState
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.types import Array, ArrayTuple, Record

_MAX_RATIO = 1e4

CAMPAIGN_FEATURES = (
    Feature("days_left", 0, 1, "Share of the days left, today included", exogenous=True),
    Feature("budget_left", 0, 1, "Share of the whole campaign's budget left"),
    Feature("allowance", 0, 4, "Remaining budget per remaining day / budget"),
    Feature("cpa_ratio", 0, 20, "Cost / worth so far; above 1 the ROI floor is violated"),
)
DAYS_LEFT, BUDGET_LEFT, ALLOWANCE, CPA_RATIO = range(len(CAMPAIGN_FEATURES))

PLATFORM_FEATURES = (
    Feature("last_spend", 0, _MAX_RATIO, "Yesterday's cost / budget"),
    Feature("last_worth", 0, _MAX_RATIO, "The worth of yesterday's conversions / budget"),
    Feature("mean_spend", 0, _MAX_RATIO, "`last_spend`, averaged over the days so far"),
    Feature("mean_worth", 0, _MAX_RATIO, "`last_worth`, averaged over the days so far"),
)
LAST_SPEND, LAST_WORTH, MEAN_SPEND, MEAN_WORTH = range(len(PLATFORM_FEATURES))

LAYOUT = FeatureLayout(CAMPAIGN_FEATURES, PLATFORM_FEATURES)
_PLATFORMS_OFFSET, _PLATFORM_STRIDE = len(LAYOUT.campaign), len(LAYOUT.channel)


@jit_kernel
def write_observations(
    state_arrays: ArrayTuple, env_indices: Array, bounds: Array, out: Array
) -> None:
    """Write one row of `out` for each of `env_indices`, clipped to `bounds`."""
    state = PlatformsState(*state_arrays)
    for i in range(env_indices.size):
        episode, platforms = state.episodes[env_indices[i]], state.platforms[env_indices[i]]
        _write_features(episode, platforms, state.params[0], out[i])
        clip_features(out[i], bounds)


@jit_inline
def _write_features(episode: Record, platforms: Array, params: Record, out: Array) -> None:
    elapsed_days, total_worth = max(episode.day, 1), 0.0
    for index in range(platforms.size):
        last_day, totals = platforms[index].last_day, platforms[index].totals
        block = out[_PLATFORMS_OFFSET + index * _PLATFORM_STRIDE :]
        block[LAST_SPEND] = last_day[COST] / params.budget
        block[LAST_WORTH] = last_day[CONVERSIONS] * params.cpa / params.budget
        block[MEAN_SPEND] = totals[COST] / params.budget / elapsed_days
        block[MEAN_WORTH] = totals[CONVERSIONS] / elapsed_days * params.cpa / params.budget
        total_worth += totals[CONVERSIONS] * params.cpa
    remaining_budget = params.days - episode.spend / params.budget  # in daily budgets
    out[DAYS_LEFT], out[BUDGET_LEFT] = 1 - episode.day / params.days, remaining_budget / params.days
    out[ALLOWANCE] = remaining_budget / max(params.days - episode.day, 1)
    # Without conversions the quotient would overflow float32 before it is clipped.
    out[CPA_RATIO] = min(episode.spend / max(total_worth, 1e-200), _MAX_RATIO)
