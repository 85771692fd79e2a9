"""The market with several constraints: its bids, clicks and score, the oracle, and `dual`."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import autobid_env
from autobid_env.base.registry import ENVIRONMENTS, make_config
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding.multi_constraint import oracle
from autobid_env.bidding.oracle import ConstantMultiplierPolicy
from autobid_env.data import collect, read_trajectories
from tests.helpers.episodes import SMALL, run_episode

ID = "AutoBid-MultiConstraint-v0"
ALL = ("cpa", "cpc", "cpm", "ctr")


def make_assignment(multipliers, seats):
    """Return an assignment in which episode i's seat bids `multipliers[i]`."""
    policy = ConstantMultiplierPolicy(np.zeros(len(seats)), np.array(multipliers, float))
    return SeatAssignment([policy], np.reshape(seats, (-1, 1, 1)))


def compute_totals(config, multipliers, seats):
    """Return the seats' totals. Episode i has seed i."""
    applied = run_episodes(
        config, make_assignment(multipliers, seats), np.arange(len(seats), dtype=np.uint64)
    )
    return {name: total[:, 0, 0] for name, total in applied.items()}


def build_programs(config, multipliers, seats):
    seeds = np.arange(len(seats), dtype=np.uint64)
    return oracle.build_linear_programs(config, make_assignment(multipliers, seats), seeds)


def compute_limit_ratios(totals, prefix="expected_"):
    """Return each constrained ratio over its bound, so that above 1 is a violation."""
    cost, shown, clicks = totals["cost"], totals["shown"], totals[prefix + "clicks"]
    with np.errstate(invalid="ignore"):  # a day with no ads
        return {
            "cpa": cost / totals[prefix + "conversions"] / totals["cpa"],
            "cpc": cost / clicks / totals.get("cpc", np.nan),
            "cpm": 1000 * cost / shown / totals.get("cpm", np.nan),
            "ctr": totals.get("ctr", np.nan) / (clicks / shown),
        }


@pytest.mark.parametrize("settings", [{}, {"slots": 3, "sample": 0.2, "delay": 3, "bias": 1.5}])
def test_single_cpa_limit_matches_one_multiplier(settings):
    settings = {**ENVIRONMENTS[ID].preset, **SMALL, **settings}
    multi_totals, one = (
        make_config(ID, limits=["cpa"], **settings),
        make_config("AutoBid-v0", **settings),
    )
    seats, first, second = [0, 1, 2], np.array([30, 0, 60]), np.array([0.5, 1.25, 0])
    actual = compute_totals(multi_totals, np.c_[first, second], seats)
    expected_result = compute_totals(one, np.c_[first + second * actual["cpa"]], seats)
    assert (expected_result["cost"] > 0).all()
    np.testing.assert_equal({name: actual[name] for name in expected_result}, expected_result)


def test_episode_matches_bid_formula_on_its_log():
    campaign = {"budget": 1e9, "cpa": 90, "cpc": 4, "cpm": 100, "ctr": 0.02}
    config, multipliers = make_config(ID, limits=ALL, **campaign, **SMALL), [20, 0.3, 0.2, 0.4, 0.5]
    rate, click_rate, price = build_programs(config, [multipliers], [5])[0].log.astype(float)
    terms = rate, 90 * rate, 4 * click_rate, 100 / 1000 + 0 * rate, 90 * 0.05 * (click_rate - 0.02)
    won = np.dot(multipliers, terms) > price
    totals = compute_totals(config, [multipliers], [5])
    assert totals["shown"] == won.sum() > 100
    for name, entry in {
        "cost": price,
        "expected_clicks": click_rate,
        "expected_conversions": rate,
    }.items():
        assert totals[name] == pytest.approx(entry[won].sum(), rel=1e-6)
    assert (rate <= click_rate).all()
    assert 0.7 < 0.05 * click_rate.mean() / rate.mean() < 1.3


def test_no_multipliers_overspend():
    config = make_config(ID, limits=ALL, budget=3, min_budget=0, pricing="first-price", **SMALL)
    costs = compute_totals(config, np.diag([3000, 30, 30, 30, 30]), range(5))
    assert costs["cost"] == pytest.approx(3, rel=1e-3)
    assert (costs["cost"] <= 3).all()


@pytest.mark.parametrize("sample", [1, 0.1])
def test_clicks_match_their_rates_and_include_conversions(sample):
    config = make_config(ID, cvr=0.5, density=20, budget=1e9, sample=sample, **SMALL)
    totals = compute_totals(config, [[20, 0, 0]] * 12, range(12))
    expected = totals["expected_clicks"].sum()
    assert abs(totals["clicks"].sum() - expected) < 3 * expected**0.5 < 0.1 * expected
    assert (totals["clicks"] > totals["conversions"]).all()


@pytest.mark.parametrize(("reward", "prefix"), [("expected-score", "expected_"), ("score", "")])
def test_rewards_sum_to_penalized_score(reward, prefix):
    violations = []
    for campaign in [{"cpc": 1e3, "cpm": 1e4, "ctr": 1e-3}, {"cpc": 0.2, "cpm": 100, "ctr": 0.6}]:
        env = gym.make(ID, limits=ALL, reward=reward, gamma=2, density=10, **campaign, **SMALL)
        observations, rewards, info = run_episode(env, 4, lambda _: np.float32([0, 0.1, 0, 0, 0]))
        excess_ratios = np.maximum(list(compute_limit_ratios(info, prefix).values()), 1)
        assert rewards.sum() == pytest.approx(info[prefix + "score"])
        assert rewards.sum() == pytest.approx(
            info[prefix + "conversions"] / excess_ratios.prod() ** 2
        )
        last = dict(zip(env.unwrapped.feature_names, observations[-1], strict=True))
        for name, ratio in compute_limit_ratios(info).items():
            assert last[f"{name}_ratio"] == pytest.approx(ratio, rel=1e-5)
        violations.append((excess_ratios[1:] > 1).tolist())
    assert violations == [[False] * 3, [True] * 3]


@pytest.mark.parametrize(("limits", "slots"), [(ALL[:1], 1), (ALL[:2], 1), (ALL, 1), (ALL, 2)])
def test_dual_minimum_matches_highs(limits, slots):
    config, seats = make_config(ID, limits=limits, slots=slots, impressions=5000), [0, 2, 13, 34]
    inactive = np.zeros((len(seats), config.action_size))
    totals = compute_totals(config, inactive, seats)
    for day, program in enumerate(build_programs(config, inactive, seats)):
        campaign, reach = (
            {name: t[day] for name, t in totals.items()},
            np.c_[[1, 0.8, 0.48][:slots]],
        )
        rate, clicks, shown = (np.ravel(reach * x) for x in (*program.log[:2], np.ones(5000)))
        cost = np.ravel(reach * program.log[2:])
        rows = {
            "cpa": lambda: cost - campaign["cpa"] * rate,  # noqa: B023
            "cpc": lambda: cost - campaign["cpc"] * clicks,  # noqa: B023
            "cpm": lambda: cost - campaign["cpm"] / 1000 * shown,  # noqa: B023
            "ctr": lambda: campaign["ctr"] * shown - clicks,  # noqa: B023
        }
        slot_constraints = sparse.hstack([sparse.eye(5000)] * slots)
        sides = sparse.vstack(
            [np.array([cost, *(rows[name]() for name in limits)]), slot_constraints]
        )
        bounds = np.r_[campaign["budget"], np.zeros(len(limits)), np.ones(5000)]
        best = -linprog(-1000 * rate, sides, bounds).fun / 1000
        assert program.solve().conversions == pytest.approx(best, rel=0.005, abs=1e-6)


@pytest.mark.parametrize("settings", [{}, {"limits": ALL}, {"bias": 2}])
def test_oracle_multipliers_satisfy_every_limit(settings):
    config, seats = make_config(ID, impressions=5000, **settings), np.arange(0, 48, 4)
    multipliers, _ = oracle.find_best_multipliers(config, np.arange(12, dtype=np.uint64), seats)
    totals = compute_totals(config, multipliers, seats)
    worst = np.nanmax(
        [compute_limit_ratios(totals)[name] for name in config.limits] + [0 * seats], axis=0
    )
    assert 0.99 < worst.max() < 1.01
    bound = sum(entry.solve().conversions for entry in build_programs(config, multipliers, seats))
    assert 0.9 < totals["expected_conversions"].sum() / bound < 1.01


def test_oracle_improves_on_lp_with_several_slots():
    config = make_config(ID, slots=3, impressions=5000)
    days = np.arange(4, dtype=np.uint64), np.arange(4)
    assert config.oracle(*days).sum() > oracle.find_best_multipliers(config, *days).scores.sum()


def test_dual_holds_tight_limit_that_single_multiplier_violates(tmp_path):
    settings = {"cpa": 150, "cpc": 4, "impressions": 50_000}
    table = autobid_env.evaluate(["dual", "pacer"], ID, 8, **settings)
    dual, pacer = ({name: t.sum() for name, t in row.totals.items()} for row in table)
    assert dual["cost"] / dual["expected_clicks"] < 4.2 < pacer["cost"] / pacer["expected_clicks"]
    assert table["pacer"].of_oracle < table["dual"].of_oracle < 1
    table.save(tmp_path / "report.html")
    assert "CPC / limit" in (tmp_path / "report.html").read_text()


def test_tournament_mixes_single_and_multiple_multipliers():
    table = autobid_env.tournament(["random", "dual"], ID, 2, oracle=True, limits=ALL, **SMALL)
    assert table[0].policy == "dual"
    assert table.market["deviation_gain"].mean > 0


def test_trajectory_file_stores_applied_multipliers(tmp_path):
    action, path = np.float32([-0.5, -1, 0.4]), tmp_path / "days.parquet"
    for noise in (0.3, 0):
        constant_policy = autobid_env.FunctionPolicy(
            lambda observations: np.tile(action, (len(observations), 1))
        )
        collect(constant_policy, path, ID, 4, noise=noise, budget=1e9, impressions=2000)
        data = read_trajectories(path)
        logs = np.log(data["action"][:, [0, 2]] / np.c_[data["cpa"] / 2, np.full(len(data), 0.4)])
        assert logs.std(axis=0) == pytest.approx([noise] * 2, abs=0.03)
        assert abs(np.mean(logs[:, 0] * logs[:, 1])) < 0.02
    np.testing.assert_allclose(data.actions(), [[-0.5, 0, 0.4]] * len(data), atol=1e-6)


def test_invalid_limits_are_rejected():
    assert make_config(ID, limits="cpa, ctr").limits == ("cpa", "ctr")
    for settings, cause in [
        ({"limits": ["cpc"]}, "begin with 'cpa'"),
        ({"limits": ["cpa", "cpa"]}, "repeat none"),
        ({"limits": ["cpa", "roas"]}, "'cpc', 'cpm' or 'ctr'"),
        ({"ctr": 0.02}, "limits must list it"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gym.make(ID, **settings)
    with pytest.raises(ValueError, match="needs several limits"):
        autobid_env.evaluate("dual", episodes=1)
