"""Stored policy specs with the hyperparameter names of the first release keep their meaning."""

import pytest

from autobid_env.base.migrations import migrate_policy_spec
from autobid_env.base.registry import POLICIES
from autobid_env.base.settings import parse_pairs

PACING = "correct=false,prior=3,span=0.5,elasticity=2,largest_step=1.1"
EXPECTED_PACING = {
    "correct_for_delay": False,
    "prior_conversions": 3,
    "ema_window": 0.5,
    "elasticity": 2,
    "max_step_ratio": 1.1,
}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        *[
            (f"{name}:{PACING}", EXPECTED_PACING)
            for name in ("unified", "per-channel", "base-offset", "lead-channel")
        ],
        *[
            (
                f"{name}:{PACING},explore=0.3,least_conversions=7",
                EXPECTED_PACING | {"exploration_fraction": 0.3, "min_conversions": 7},
            )
            for name in ("spb", "spb-marginal")
        ],
        (
            "sgd-ucb:bonus=1,step=2,grid=3,reserve=0.5",
            {"bonus_scale": 1, "step_size": 2, "grid_scale": 3, "reserve_fraction": 0.5},
        ),
        ("test-then-commit:test_days=2,power=5", {"test_days": 2, "roi_exponent": 5}),
    ],
)
def test_migrated_spec_sets_the_renamed_hyperparameters(spec, expected):
    name, _, settings = migrate_policy_spec(spec).partition(":")
    config = POLICIES[name](**parse_pairs(settings.split(",")))
    assert config.model_dump(exclude_unset=True) == expected
