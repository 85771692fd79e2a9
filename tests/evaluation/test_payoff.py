"""Payoff matrices, against game theory and against markets that are stepped by hand."""

import json

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import ttest_rel

import autobid_env
from autobid_env import estimate_payoffs
from autobid_env.base.registry import ENVIRONMENTS, make_config
from autobid_env.evaluation.equilibrium import estimate_exploitability, solve_symmetric_equilibrium
from autobid_env.evaluation.payoff import make_deviation_seats
from tests.helpers.commands import run_autobid, run_script
from tests.helpers.paths import ROOT

SMALL_MARKET = {"impressions": 5000, "seats": 5, "ticks": 6}


def make_constant_policy(action):
    return lambda observations: np.full(len(observations), action)


@pytest.mark.parametrize(
    ("payoffs", "expected_weights"),
    [
        pytest.param([[3, 0], [5, 1]], [0, 1], id="prisoners-dilemma"),
        pytest.param([[-2, 2], [0, 1]], [1 / 3, 2 / 3], id="hawk-dove"),
        pytest.param([[3, 3], [0, 4]], [0, 1], id="stag-hunt"),
        pytest.param([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], [0.25, 0.5, 0.25], id="cyclic"),
        pytest.param([[7, 7], [7, 7]], [1, 0], id="ties"),
    ],
)
def test_equilibrium_matches_known_solution(payoffs, expected_weights):
    assert solve_symmetric_equilibrium(np.array(payoffs)) == pytest.approx(expected_weights)


def test_no_policy_beats_equilibrium_of_degenerate_games():
    for payoffs in np.random.default_rng(0).integers(0, 3, (200, 5, 5)) * (1 - np.eye(5)):
        weights = solve_symmetric_equilibrium(payoffs)
        assert (weights.min() >= 0, weights.sum()) == (True, pytest.approx(1))
        assert (payoffs @ weights).max() == pytest.approx(weights @ payoffs @ weights)


def test_exploitability_interval_matches_paired_t_test():
    scores = np.random.default_rng(0).normal([[0], [3]], size=(2, 20))
    deviation, gain = estimate_exploitability(["a", "b"], scores, np.array([1.0, 0]))
    assert deviation == "b"
    assert gain[1:] == pytest.approx(ttest_rel(scores[1], scores[0]).confidence_interval())


def test_equal_policies_are_rarely_reported_as_exploitable():
    all_scores = np.random.default_rng(0).normal(size=(200, 10, 30))
    results = [estimate_exploitability(list("abcdefghij"), s, np.eye(10)[0]) for s in all_scores]
    assert np.mean([result.gain.low > 0 for result in results]) <= 0.05


def test_payoffs_match_manually_stepped_markets():
    actions = {"low": -0.25, "high": 0.125}
    policies = {name: make_constant_policy(action) for name, action in actions.items()}
    table = estimate_payoffs(policies, episodes=7, budget_ratio=2, **SMALL_MARKET)
    envs = gym.make_vec("AutoBid-v0", 7, controlled="all", budget_ratio=2, **SMALL_MARKET)
    is_deviating = (np.arange(7)[:, None] % 5 == np.arange(5)).ravel()
    for population, population_action in actions.items():
        means = {}
        for policy, action in actions.items():
            envs.reset(seed=table.seeds.tolist())
            for _ in range(6):
                info = envs.step(np.where(is_deviating, action, population_action))[4]
            means[policy] = info["expected_score"][is_deviating].mean()
            assert table.payoffs[policy][population].mean == pytest.approx(means[policy])
        deviation, gain = table.exploitability[population]
        assert deviation == max(means, key=means.get)
        assert gain.mean == pytest.approx(means[deviation] - means[population])


def test_population_seats_partition_market_in_proportion_to_weights():
    config, weights = make_config("AutoBid-v0", seats=5), np.array([0.3, 0.7])
    seats = make_deviation_seats(config, np.arange(100, dtype=np.uint64), weights)
    assert all(sorted(episode[episode >= 0]) == [0, 1, 2, 3, 4] for episode in seats)
    assert (seats >= 0).sum(axis=2).mean(axis=0) == pytest.approx([1, 1.2, 2.8])


class CongestionSimulator(autobid_env.Simulator):
    """Each of 5 seats picks road 0 or 1, and loses the squared share of other seats on its road."""

    rewards = done = None

    def reset(self, env_indices, seeds, player_mask):
        self.roads, self.done = np.zeros(player_mask.shape), np.zeros(len(seeds), bool)

    def submit(self, seat_indices, actions, scale):
        self.roads.flat[seat_indices] = actions[:, 0]

    def step(self):
        shares = ((self.roads[:, :, None] == self.roads[:, None]).sum(axis=2) - 1) / 4
        self.rewards, self.done = (-(shares**2) * (1 + 2 * self.roads)).ravel(), ~self.done

    def observe(self, seat_indices, observation):
        return np.zeros((len(seat_indices), 1))

    def totals(self, seat_indices):
        return {"reward": self.rewards[seat_indices]}

    outcomes = totals


class CongestionProblem(autobid_env.Problem):
    steps = property(lambda self: 1)
    choices = property(lambda self: 2)
    observations = property(lambda self: {"default": (autobid_env.Feature("zero", 0, 1, ""),)})

    def build(self, num_envs, thread_count):
        return CongestionSimulator()


def test_mixed_equilibrium_is_measured_in_mixed_market(monkeypatch):
    registration = ENVIRONMENTS["AutoBid-v0"]._replace(problem=CongestionProblem, preset={})
    monkeypatch.setitem(ENVIRONMENTS, "Congestion-v0", registration)
    policies = {"wide": make_constant_policy(0), "narrow": make_constant_policy(1)}
    table = estimate_payoffs(policies, "Congestion-v0", 10, seats=5)
    assert table.equilibrium == pytest.approx({"wide": 0.75, "narrow": 0.25})
    # Against 3 wide and 1 narrow, the payoffs are -9/16 and -3/16, and the mixture's is -7.5/16.
    deviation, gain = table.equilibrium_exploitability
    assert (deviation, gain.mean) == ("narrow", pytest.approx(4.5 / 16))


def test_command_loads_policy_file_and_matches_function(tmp_path):
    (tmp_path / "mine.py").write_text("def bid(observations): return observations[:, 0] * 0")
    options = [word for item in SMALL_MARKET.items() for word in ("--set", "{}={}".format(*item))]
    arguments = ["payoff", "pid", "mine.py:bid", *options, "--episodes"]
    record = json.loads(run_autobid(*arguments, 3, "--json", cwd=tmp_path).stdout)
    policies = {"pid": "pid", "mine.py:bid": make_constant_policy(0.0)}
    table = estimate_payoffs(policies, episodes=3, **SMALL_MARKET)
    assert record == json.loads(table.to_json())
    assert record["payoffs"]["pid"]["mine.py:bid"] == table.payoffs["pid"]["mine.py:bid"]._asdict()
    text = run_autobid(*arguments, 1, cwd=tmp_path).stdout
    assert "Empirical equilibrium" in text
    assert "nan" not in text


@pytest.mark.parametrize(
    ("policies", "keywords", "cause"),
    [
        ("pid", {}, "at least 2 policies"),
        (["pid", "pacer"], {"seats": 1}, "seats=1"),
        (["pid", "pacer"], {"rivals": "pid"}, "no rivals or seat"),
        (["pid", "pacer"], {"episodes": 0}, "episodes"),
    ],
)
def test_invalid_arguments_are_rejected(policies, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        estimate_payoffs(policies, **keywords)


def test_example_reports_both_pricing_rules(tmp_path):
    options = ["--episodes", 2, "--impressions", 2000]
    output = run_script(ROOT / "examples/payoff_study.py", *options, cwd=tmp_path)
    assert output.count("Empirical equilibrium") == 2
