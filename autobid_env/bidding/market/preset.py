"""The distributions of `AutoBid-Randomized-v0`. Changing one needs a new version of the id."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autobid_env.bidding.market.randomization import DEPENDENT_SETTINGS

PRESET_DISTRIBUTIONS: dict[str, Any] = {
    "goal": ("cost-cap", "cost-cap", "lowest-cost", "target-cost"),
    "budget_ratio": {"low": 0.1, "high": 10},
    "budget_scale": {"low": 0.5, "high": 2},
    "cpa_scale": {"low": 0.5, "high": 2},
    "pricing": ("gsp", "gsp", "first-price", "vcg"),
    "impressions": {"low": 20_000, "high": 1_000_000},
    "density": {"low": 0.5, "high": 20},
    "rival_participation": (0, 0, 0.1, 0.25, 0.5, 1, 1),
    "rival_bid_scale": {"low": 0.5, "high": 2},
    "value_distribution": ("normal", "lognormal", "lognormal", "lognormal"),
    "value_sigma": {"low": 0.3, "high": 1.5},
    "value_correlation": {"low": 0, "high": 0.6},
    "outside_bids": {"low": 4, "high": 8},
    "outside_mean_bid": {"low": 0.03, "high": 0.3},
    "outside_sigma": {"low": 1, "high": 2},
    "prediction_bias_std": {"low": 0, "high": 0.5},
    "prediction_noise_std": {"low": 0, "high": 0.6},
    "forecast": ("exact", "noisy", "none"),
    "price_feedback": (False, True),
    "shock_rate": {"low": 0, "high": 4},
    "shock_std": {"low": 0.1, "high": 0.5},
}


def add_preset_distributions(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with the preset's entries in `randomize`, except for those that it fixes.

    An entry that `randomize` already has takes precedence. `budget` also fixes `budget_ratio`.
    """
    overrides = settings.get("randomize")
    if not isinstance(overrides, Mapping | None):  # the field's validator reports the error
        return settings
    fixed_names = set(settings)
    if settings.get("budget") is not None:
        fixed_names.add("budget_ratio")
    for name, disabling_value, _, dependents in DEPENDENT_SETTINGS:
        if np.array_equal(settings.get(name, np.nan), disabling_value):
            fixed_names.update(dependents)
    distributions = {n: d for n, d in PRESET_DISTRIBUTIONS.items() if n not in fixed_names}
    return settings | {"randomize": {**distributions, **(overrides or {})}}
