"""The rule-based bidders, the `Policy` interface and the oracle."""

import gymnasium as gym
import numpy as np
import pytest

import autobid_env
from autobid_env import Policy, evaluate, make_policy
from autobid_env.base.registry import make_config
from autobid_env.bidding.policies import POLICIES
from tests.helpers.episodes import SMALL, run_episode, run_market

FEEDBACK = ["pid", "pacer", "online-lp"]
MEDIUM = {"impressions": 50_000, "episodes": 96, "purpose": "validation", "oracle": False}


def test_feedback_policies_outscore_constant_and_random():
    table = evaluate([*FEEDBACK, "constant", "random"], **MEDIUM)
    assert all(table.difference(name, "constant").low > 0 for name in FEEDBACK)
    assert table.difference("constant", "random").low > 0


@pytest.mark.parametrize("name", FEEDBACK)
def test_heuristic_meets_each_goal(name):
    def measure_ratios(**settings):
        row = evaluate(name, **MEDIUM, **settings)[0]
        allowed_cost = (row.totals["expected_conversions"] * row.totals["cpa"]).sum()
        return row.means["budget_used"], row.totals["cost"].sum() / allowed_cost

    assert measure_ratios(goal="lowest-cost")[0] > 0.85
    assert measure_ratios(budget_ratio=50)[1] < 1.05
    assert measure_ratios(goal="target-cost", budget_ratio=50)[1] == pytest.approx(1, abs=0.15)


def test_pacer_follows_traffic_better_than_constant():
    table = evaluate(["pacer", "constant"], goal="lowest-cost", **MEDIUM)
    spent, traffic = zip(*(row.course[0, :, 0] / row.course[0, :, 1] for row in table), strict=True)
    assert abs(spent[0] - traffic[0]).max() < 0.6 * abs(spent[1] - traffic[1]).max()


@pytest.mark.parametrize("name", POLICIES)
def test_heuristic_matches_inside_and_outside_kernel(name):
    class PythonWrapper(Policy):
        observation, action_scale = "default", "multiplier"

        def start(self, size):
            self.heuristic = make_policy(name)
            self.heuristic.start(size)
            self.reset = self.heuristic.reset

        def act(self, *args):
            return self.heuristic.act(*args)

    inside, outside = (run_market([spec], [0, 1], **SMALL) for spec in (name, PythonWrapper))
    assert all((inside[total] == outside[total]).all() for total in inside)


def test_policy_receives_campaign_and_feedback():
    received = []

    class RecordingPolicy(Policy):
        def reset(self, rows, campaigns, seeds):
            received.append({name: column[0] for name, column in campaigns.items()})

        def act(self, observations, rows, feedback):
            received.append({name: column[0] for name, column in feedback.items()})
            return np.where(observations[:, 0] > 0.03, 0, -1)  # bids the minimum in the last tick

    table = evaluate(RecordingPolicy, "AutoBid-Dense-v0", 1, oracle=False, seat=9, bias=1.1)
    means = table[0].means
    assert received[0] == {"budget": 2000, "cpa": 13, "category": 1}
    summed = {name: sum(tick[name] for tick in received[1:]) for name in received[1]}
    value = 1.1 * means["expected_conversions"]
    assert summed == pytest.approx(
        {"cost": means["cost"], "value": value, "conversions": means["conversions"]}
    )


def test_each_policy_has_its_observation_set_and_action_scale():
    def constant_policy(observations):
        assert observations.shape[1] == 16
        return np.full(len(observations), 0.5)

    declared = autobid_env.FunctionPolicy(constant_policy, observation="auctionnet", action_scale=9)
    table = evaluate([declared, "constant:ratio=3"], episodes=2, oracle=False, **SMALL)
    assert table[0].means == table[1].means


def test_oracle_matches_fine_grid_of_constants():
    seeds, seats = np.arange(8, dtype=np.uint64), np.arange(8)
    oracle = make_config("AutoBid-v0", **SMALL).oracle(seeds, seats)
    env = gym.make("AutoBid-v0", **SMALL)

    def compute_score(day, action):
        info = run_episode(env, day, lambda _: np.float32([action]), {"seat": day})[2]
        return info["expected_score"]

    actions = np.linspace(-0.6, 0.6, 61)
    grid = [max(compute_score(day, action) for action in actions) for day in range(8)]
    assert (oracle > 0.97 * np.array(grid)).all()
    assert 0.995 < oracle.mean() / np.mean(grid) < 1.03


@pytest.mark.parametrize("cpa", [0.5, 20_000])
def test_oracle_searches_beyond_action_bounds(cpa):
    def oracle(**settings):
        config = make_config("AutoBid-v0", goal="lowest-cost", **SMALL, **settings)
        return config.oracle(np.arange(4, dtype=np.uint64), np.arange(4))

    assert oracle(cpa=cpa) == pytest.approx(oracle(), rel=0.03)
