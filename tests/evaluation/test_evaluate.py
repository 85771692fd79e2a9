"""`evaluate` reports what the environments give, and rejects invalid arguments."""

import json

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import Policy, evaluate, tournament
from autobid_env.base.seeds import derive_training_seeds, make_seed_list
from tests.helpers.episodes import SMALL, run_episode


def test_replaying_listed_episodes_reproduces_means():
    table = evaluate("constant", "AutoBid-Dense-v0", 50, oracle=False, **SMALL)
    (row,) = json.loads(table.to_json())
    assert row["seats"] == [*range(48), 0, 1]
    env = gym.make("AutoBid-Dense-v0", **SMALL)
    infos = [
        run_episode(env, seed, options={"seat": seat})[2]
        for seed, seat in zip(row["seeds"], row["seats"], strict=True)
    ]
    totals = {name: np.array([info[name] for info in infos]) for name in infos[0]}
    assert [totals.pop(name).tolist() for name in ("seed", "seat")] == [row["seeds"], row["seats"]]
    del totals["constraint_cost"]  # It belongs to the last step, and is not a total.
    target_cost, has_spend = totals["conversions"] * totals["cpa"], totals["cost"] > 0
    expected = {name: values.mean() for name, values in totals.items()} | {
        "cpa_ratio": totals["cost"].sum() / target_cost.sum(),
        "limit_held": (totals["cost"] <= target_cost)[has_spend].mean(),
        "budget_used": totals["cost"].sum() / totals["budget"].sum(),
        "target_cost": target_cost.mean(),
    }
    assert row["means"] == pytest.approx(expected)
    assert all(low <= row["means"][name] <= high for name, (low, high) in row["intervals"].items())


def test_oracle_share_is_ratio_of_means_with_and_without_cache():
    first, second = (evaluate("pacer", episodes=6, seed=9, budget_ratio=0.7, **SMALL) for _ in "ab")
    oracle = first.config.oracle(first.seeds, np.arange(6))
    assert first[0].of_oracle == pytest.approx(first[0].means["expected_score"] / oracle.mean())
    assert first.to_json() == second.to_json()


def test_evaluation_ignores_sample():
    full, sampled = (
        evaluate("pacer", episodes=2, oracle=False, sample=sample, **SMALL) for sample in (1, 0.1)
    )
    assert full[0].means == sampled[0].means


def test_seed_splits_are_disjoint():
    training = derive_training_seeds(np.arange(1000, dtype=np.uint64)[:, None], np.arange(100))
    validation, evaluation = (
        make_seed_list(purpose, 0, 1000) for purpose in ("validation", "evaluation")
    )
    assert training.max() < validation.min() <= validation.max() < evaluation.min() < 2**53
    assert not set(evaluation) & set(make_seed_list("evaluation", 1, 1000))


def test_undefined_metrics_are_null_in_json_and_not_nan_in_text():
    table = evaluate("constant:ratio=0", episodes=2, **SMALL)
    (row,) = json.loads(table.to_json())
    assert row["means"]["cpa_ratio"] is row["means"]["limit_held"] is None
    assert row["of_oracle"] == row["means"]["score"] == 0
    assert "nan" not in str(table)


def test_sweep_matches_separate_runs():
    table = evaluate(["pid", "pacer"], episodes=3, sweep={"budget_ratio": [0.5, 1.5]}, **SMALL)
    separate_row = evaluate("pid", episodes=3, budget_ratio=1.5, **SMALL)[0]
    swept_row = table["pid, budget_ratio=1.5"]
    assert (len(table), swept_row.means, swept_row.of_oracle) == (
        4,
        separate_row.means,
        separate_row.of_oracle,
    )
    assert "Expected score by budget_ratio" in str(table)


def test_policy_used_as_player_and_rival_has_separate_state():
    class Counter(Policy):
        def __init__(self):
            self.step_counts = {}

        def act(self, observations, rows, feedback):
            self.step_counts |= {row: self.step_counts.get(row, 0) + 1 for row in rows}
            return np.array([self.step_counts[row] / 100 for row in rows])

    def get_means(player, rival):
        return evaluate(player, episodes=2, oracle=False, rivals=rival, **SMALL)[0].means

    shared = Counter()
    assert get_means(shared, shared) == get_means(Counter(), Counter())


def test_caption_names_custom_settings_and_purpose():
    table = evaluate("pid", episodes=2, purpose="validation", oracle=False, pricing="vcg")
    assert "pricing=vcg" in str(table)
    assert "validation" in str(table)


@pytest.mark.parametrize(
    ("run", "keywords", "cause"),
    [
        (evaluate, {"episodes": 0}, "episodes"),
        (evaluate, {"episodes": 10**9}, "at most"),
        (evaluate, {"workers": 0}, "workers"),
        (evaluate, {"seed": -1}, "seed"),
        (evaluate, {"purpose": "fun"}, "purpose"),
        (evaluate, {"sweep": {"budget_ratio": 1}}, "sweep"),
        (evaluate, {"env": "AutoBid"}, "Did you mean 'AutoBid-v0'"),
        (tournament, {"seats": 1}, "as many seats"),
        (tournament, {"rivals": "pid"}, "no rivals"),
    ],
)
def test_invalid_arguments_raise_error_with_cause(run, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        run(["pid", "pacer"], **keywords)
