"""The CUDA simulator against the CPU's."""

import numpy as np
import pytest

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.data import collect, read_trajectories
from tests.helpers.cuda_backend import requires_backend, requires_gpu
from tests.helpers.episodes import run_market

pytestmark = requires_backend

SMALL_MARKET = {"seats": 6, "ticks": 3, "impressions": 300, "mean_value": 0.02, "cpa_scale": 0.02}
POLICIES = ["pacer", "pid", "online-lp", "random", "constant", "constant:ratio=2"]
EFFECTS = {"value_correlation": 0.5, "prediction_noise_std": 0.3, "outside_bids": 3}
EFFECTS |= {"outside_mean_bid": 0.02, "prediction_bias_std": 0.3}
CASES = {
    "gsp": {},
    "first price": {"pricing": "first-price"},
    "vcg": {"pricing": "vcg", "slots": 5},
    "more slots than seats": {"slots": 9},
    "sampling": {"sample": 0.25, "impressions": 1200, "budget_scale": 0.1},
    "reserves and weights": {
        "reserve": [0.001, 0.02] * 3,
        "rank_weights": [0.7, 1, 1.4] * 2,
        "pricing": "vcg",
    },
    "normal effects": EFFECTS | {"forecast": "noisy", "noise": 0.2, "delay": 6},
    "lognormal effects": EFFECTS
    | {"value_distribution": "lognormal", "price_feedback": False, "impressions": 150},
    "days and shocks": {"days": 2, "impressions": 100, "shock_rate": 2, "shock_std": 0.2}
    | {"traffic_profile": "random", "forecast": "none"},
    "empty ticks": {"impressions": 2, "budget": 1},
}


def assert_totals_equal(actual, expected):
    assert actual.keys() == expected.keys()
    assert (actual["conversions"] == expected["conversions"]).all()
    for name, values in expected.items():
        assert actual[name] == pytest.approx(values, rel=1e-6), name


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_small_episode_equals_cpu(settings):
    settings = SMALL_MARKET | {"budget_scale": 0.4} | settings
    actual, expected = (run_market(POLICIES, [5], device=d, **settings) for d in ("cuda", "cpu"))
    assert_totals_equal(actual, expected)
    assert (actual["cost"] <= actual["budget"]).all()
    if settings["impressions"] > 100:
        assert (actual["budget"] - actual["cost"] < 0.1).any(), "some budgets should run out"
        assert (actual["wins"] > 0).sum() > 3


def test_commands_equal_cpu(tmp_path):
    settings = SMALL_MARKET | {"impressions": 30, "ticks": 2, "budget": 3}

    def spend_evenly(observations):
        return observations[:, 3] - observations[:, 1]

    actual, expected = (
        autobid_env.evaluate(spend_evenly, episodes=1, device=device, **settings)[0]
        for device in ("cuda", "cpu")
    )
    assert_totals_equal(actual.totals, expected.totals)
    assert actual.of_oracle == pytest.approx(expected.of_oracle, rel=1e-6)
    assert actual.course == pytest.approx(expected.course, rel=1e-6)
    for device in ("cuda", "cpu"):
        collect(["pacer"], tmp_path / f"{device}.parquet", episodes=1, device=device, **settings)
    actual, expected = (read_trajectories(tmp_path / f"{d}.parquet") for d in ("cuda", "cpu"))
    for name, column in expected.columns.items():
        if column.dtype.kind == "f":
            assert actual.columns[name] == pytest.approx(column, rel=1e-5, abs=1e-6), name


def test_impression_policies_are_rejected():
    class Bidder(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return values

    with pytest.raises(ValueError, match="needs device='cpu'"):
        autobid_env.evaluate(Bidder, episodes=1, device="cuda")


@requires_gpu
@pytest.mark.parametrize("env_id", ["AutoBid-v0", "AutoBid-Randomized-v0"])
def test_full_days_agree_with_cpu_and_repeat_exactly(env_id):
    from autobid_env.base.runner import Runner

    all_totals, seeds = [], np.arange(256, dtype=np.uint64)
    for device in ("cpu", "cuda", "cuda"):
        config = make_config(env_id, device=device)
        runner = Runner(config, len(seeds), ["pacer"])
        runner.reset(np.arange(len(seeds)), seeds, np.zeros((len(seeds), 1, 1), int))
        for _ in range(config.steps):
            runner.step()
        all_totals.append(runner.simulator.totals(np.arange(len(seeds) * config.seats)))
    expected, actual, repeated = all_totals
    for name in ("cost", "wins", "expected_conversions"):
        assert actual[name].sum() == pytest.approx(expected[name].sum(), rel=1e-4), name
        assert (actual[name] == repeated[name]).all()
    assert (actual["cost"] <= actual["budget"]).all()
