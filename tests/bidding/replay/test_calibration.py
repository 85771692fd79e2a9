"""Scores of logs whose predicted rates are biased."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import evaluate
from autobid_env.base.registry import make_config
from autobid_env.bidding.surrogate import (
    MultiplierGrid,
    SurrogateSimulator,
    measure_response_curves,
)
from tests.helpers.logs import censor_auctions, make_auctions, write_parquet

ID = "AutoBid-Replay-v0"
AUCTIONS = make_auctions(40_000)
BIASED = AUCTIONS | {"value": 1.6 * AUCTIONS["value"]}


def get_calibration(tmp_path, columns):
    log = write_parquet(tmp_path / "log.parquet", columns)
    return make_config(ID, log=log, budget=1000).index.calibration


def test_biased_predictions_are_scored_at_the_observed_rate(tmp_path):
    settings = {"log": write_parquet(tmp_path / "log.parquet", BIASED), "budget": 1e9, "cpa": 20}
    row, raw_row = (
        evaluate("constant", ID, calibrate=flag, **settings)[0] for flag in (True, False)
    )
    factor = BIASED["conversion"].sum() / BIASED["value"].sum()
    expected = factor * raw_row.means["expected_conversions"]
    assert row.means["expected_conversions"] == pytest.approx(expected)
    assert row.means["cost"] == raw_row.means["cost"]
    unbiased = write_parquet(
        tmp_path / "true.parquet", BIASED | {"value": factor * BIASED["value"]}
    )
    true_row = evaluate("constant", ID, calibrate=False, **settings | {"log": unbiased})[0]
    oracle_scores = [item.means["expected_score"] / item.of_oracle for item in (row, true_row)]
    assert oracle_scores[0] == pytest.approx(oracle_scores[1], rel=0.01)
    assert f"{factor:.3g} times" in " ".join(row.notes)


def test_bidders_see_raw_predictions(tmp_path):
    log, observations = write_parquet(tmp_path / "log.parquet", BIASED), []
    for calibrate in (True, False):
        env = gym.make(ID, log=log, budget=1000, cpa=20, calibrate=calibrate)
        env.reset(seed=0)
        observations.append([env.step(np.zeros(1, np.float32))[0] for _ in range(10)])
    assert np.array_equal(*observations)


def test_sampling_noise_rarely_changes_the_rates(tmp_path):
    factors = [get_calibration(tmp_path, make_auctions(2000, seed)).factor for seed in range(20)]
    assert factors.count(1) >= 19


def test_conversions_of_wins_alone_are_no_bias(tmp_path):
    assert get_calibration(tmp_path, censor_auctions(AUCTIONS)).factor == 1
    factor = get_calibration(tmp_path, censor_auctions(BIASED)).factor
    assert factor == pytest.approx(1 / 1.6, rel=0.15)


def test_campaigns_get_separate_factors(tmp_path):
    is_biased = np.arange(40_000) % 2
    columns = AUCTIONS | {"value": AUCTIONS["value"] * (1 + is_biased), "campaign": is_biased}
    assert get_calibration(tmp_path, columns).campaign_factors == pytest.approx([1, 0.5], rel=0.15)


def test_surrogate_scores_at_calibrated_rates(tmp_path):
    settings = {"log": write_parquet(tmp_path / "log.parquet", BIASED), "budget": 1e6, "cpa": 20}
    row, problem = (
        evaluate("constant", ID, oracle=False, **settings)[0],
        make_config(ID, **settings),
    )
    grid = MultiplierGrid.from_range(-2, 2, 1, 32)
    curves = measure_response_curves(problem, grid, np.arange(4), 1)
    simulator = SurrogateSimulator(problem, grid, curves)
    for _ in range(simulator.tick_count):
        _, scores = simulator.step(np.zeros((4, 1)), np.zeros((1, 2)))
    assert scores.mean() == pytest.approx(row.means["expected_score"], rel=0.02)
