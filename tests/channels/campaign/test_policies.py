"""The rule-based channel policies, against what theory predicts."""

import numpy as np
import pytest

from autobid_env import evaluate
from autobid_env.channels.campaign.policies import POLICIES
from tests.channels.campaign.helpers import CHANNEL_NAMES, ENV_ID

# This market has a tenth of the default impressions, and the same number of conversions.
DENSE = {"impressions": 20_000, "density": 10, "ticks": 24, "warmup_days": 7}


def test_policy_ranking_under_lowest_cost_matches_theory():
    variants = ["spb-marginal:curve=piecewise", "spb-marginal:fit_to=reported"]
    settings = DENSE | {"goal": "lowest-cost", "budget": 1200, "purpose": "validation"}
    table = evaluate([*POLICIES, *variants], ENV_ID, 12, **settings)
    assert all(row.means["budget_used"] > 0.98 for row in table)
    assert all(table[name].of_oracle > 0.95 for name in ["base-offset", "spb-marginal", *variants])
    for better, worse in [("spb-marginal", "spb"), ("spb", "unified"), ("spb", "per-channel")]:
        assert table.difference(better, worse).low > 0

    def compute_relative_range(policy, metric):
        values = [table[policy].means[f"{metric}/{name}"] for name in CHANNEL_NAMES]
        return np.ptp(values) / np.mean(values)

    assert compute_relative_range("spb-marginal", "marginal_cost") < 0.2
    assert compute_relative_range("spb", "marginal_cost") > 0.2
    assert compute_relative_range("lead-channel", "expected_cpa") < 0.15
    assert compute_relative_range("unified", "expected_cpa") > 0.15


def test_policies_meet_the_cpa_limit_and_delay_correction_raises_the_score():
    uncorrected = "base-offset:correct_for_delay=false"
    policies = [*POLICIES, uncorrected]
    table = evaluate(policies, ENV_ID, 12, purpose="validation", budget=3000, **DENSE)
    for name in POLICIES:
        means = table[name].means
        assert means["cost"] / means["expected_conversions"] == pytest.approx(4.5, rel=0.03)
    assert table["spb-marginal"].of_oracle > 0.9
    assert table.difference("base-offset", uncorrected).low > 0


def test_spb_reaches_target_cost_with_a_tight_budget():
    settings = DENSE | {"goal": "target-cost", "budget": 600, "purpose": "validation"}
    table = evaluate(["base-offset", "spb", "spb-marginal"], ENV_ID, 6, **settings)
    for name in ("spb", "spb-marginal"):
        assert table[name].of_oracle > 0.9 * table["base-offset"].of_oracle


def test_nonbinding_budget_does_not_change_scores():
    def compute_scores(budget):
        policies = ["base-offset", "spb-marginal"]
        table = evaluate(policies, ENV_ID, 3, oracle=False, budget=budget, **DENSE)
        return [row.means["expected_score"] for row in table]

    assert compute_scores(1e9) == pytest.approx(compute_scores(1e4), rel=0.02)


def test_policies_spend_each_channel_budget():
    settings = DENSE | {"goal": "lowest-cost", "channel_budgets": [200, 500, 100, 0]}
    for row in evaluate(["per-channel", "base-offset", "spb"], ENV_ID, 3, oracle=False, **settings):
        spends = [row.means[f"cost/{name}"] for name in CHANNEL_NAMES]
        assert spends == pytest.approx(settings["channel_budgets"], rel=0.02)


def test_channel_policy_rejects_other_environments():
    with pytest.raises(ValueError, match=f"needs {ENV_ID}"):
        evaluate("spb", "AutoBid-v0", 1)
