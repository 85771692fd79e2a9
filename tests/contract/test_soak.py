"""A short run of `benchmarks/quality/soak.py`."""

import math

from autobid_env.base.registry import make_config
from benchmarks.quality.soak import MAX_GROWTH_BLOCKS, run_soak_test


def test_extreme_actions_cause_no_nan_overspend_or_leak(env_id):
    config = make_config(env_id)
    small_settings = {"impressions": 500, "budget_ratio": 0.1}
    small_settings["days"] = min(getattr(config, "days", 1), 2)
    settings = {name: value for name, value in small_settings.items() if name in dict(config)}
    if env_id == "AutoBid-Channels-v0":
        settings["budget"] = 75  # Its default budget does not scale with `impressions`.
    result = run_soak_test(env_id, steps=6000, num_envs=4, **settings)
    assert result.episodes > 50
    assert result.blocks <= MAX_GROWTH_BLOCKS
    if config.choices:
        assert math.isnan(result.max_budget_fraction)
    else:
        assert 0.9 < result.max_budget_fraction < 1 + 1e-9
