"""Time a full day of AutoBid-v0, against other simulators and with non-default settings."""

import itertools
import math
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import autobid_env
from autobid_env.base.registry import make_config
from benchmarks.inputs import CHANNELS, MARKET, MULTI_CONSTRAINT, TWO_STAGE
from benchmarks.processes import run_python
from benchmarks.quality.tune_baselines import compute_mean_score
from benchmarks.speed.cases import make_gym_case
from benchmarks.speed.harness import Harness
from benchmarks.tables import print_table

DAY_COUNT = 8
PEER_LABELS = {"AuctionNet": "AuctionNet's runner", "rlbidder": "rlbidder's auction calls alone"}


class CpaBidder(autobid_env.ImpressionPolicy):
    def bid(self, values, sigmas):
        return self.cpa * values


def run_suite(harness: Harness) -> None:
    _time_peers(harness)
    _time_settings(harness)
    _time_oracle(harness)
    sampled_score, full_score = (compute_mean_score("pacer", sample) for sample in (0.05, 1))
    print(
        f"With `sample=0.05`, `pacer` scores {sampled_score:.2f}, and {full_score:.2f} in full.\n"
    )


def _time_peers(harness: Harness) -> None:
    durations = harness.time_cases(
        {seed: make_gym_case(MARKET, seed) for seed in range(DAY_COUNT)}, round_factor=2
    )
    yardstick_seconds, day_seconds = (
        durations["Y"],
        np.mean([durations[seed] for seed in range(DAY_COUNT)]),
    )
    rows, ratios = (
        [['`gym.make("AutoBid-v0")`', 1000 * day_seconds, day_seconds / yardstick_seconds, None]],
        {},
    )
    for name, checkout in harness.peer_checkouts.items():
        seconds = float(run_python(Path(__file__).parent / f"{name.lower()}_day.py", checkout))
        ratios[name] = seconds / day_seconds
        rows.append([PEER_LABELS[name], 1000 * seconds, seconds / yardstick_seconds, ratios[name]])
    print_table(
        ["a day of 500,000 impressions and 48 seats", "ms", "Y", "over ours"],
        rows,
        yardstick_seconds,
    )
    harness.record_target(
        "A day takes at most 0.85 Y",
        day_seconds / yardstick_seconds,
        day_seconds / yardstick_seconds <= 0.85,
    )
    ratio = ratios.get("rlbidder", math.nan)
    harness.record_target("rlbidder takes at least 100 times as long", ratio, ratio >= 100)


def _time_oracle(harness: Harness) -> None:
    seeds = itertools.count(time.time_ns())  # A new seed has no cached oracle.

    def evaluate_days():
        return len(autobid_env.evaluate("pacer", MARKET, 48, seed=next(seeds)).seeds)

    durations = harness.time_cases({"oracle": evaluate_days}, round_factor=0)
    ratio = durations["oracle"] / durations["Y"]
    harness.record_target("An evaluated day with its oracle takes at most 5 Y", ratio, ratio <= 5)


def _time_settings(harness: Harness) -> None:
    bids = np.random.default_rng(0).random((500_000, 48), np.float32)
    two_stage_config = make_config(TWO_STAGE)
    size_settings = {
        name: getattr(two_stage_config, name) for name in ("seats", "ticks", "impressions")
    }
    default_budgets = gym.make_vec(TWO_STAGE, 1, controlled="all").reset()[1]["budget"]
    one_stage_label, two_stage_label = "The size and budgets of TwoStage", "TwoStage"
    realistic_label = "Lognormal, correlated values and prediction noise"

    def run_auction_case():
        autobid_env.run_auctions(bids)
        return 1

    cases = {
        "Budgets that never run out": make_gym_case(MARKET, budget_scale=1e6),
        "A Python function for the rivals": make_gym_case(
            MARKET, rivals=lambda observations: np.zeros(len(observations))
        ),
        "One `ImpressionPolicy`": make_gym_case(
            MARKET, seat=0, rivals=["pacer", CpaBidder] + ["pacer"] * 46
        ),
        realistic_label: make_gym_case(
            MARKET, value_distribution="lognormal", value_correlation=0.5, prediction_noise_std=0.5
        ),
        "First price": make_gym_case(MARKET, pricing="first-price"),
        "VCG": make_gym_case(MARKET, pricing="vcg"),
        "A rank weight for each seat": make_gym_case(
            MARKET, rank_weights=np.linspace(0.9, 1.1, 48)
        ),
        "12 seats and 10 slots": make_gym_case(MARKET, seats=12, slots=10),
        one_stage_label: make_gym_case(MARKET, **size_settings, budget=default_budgets),
        two_stage_label: make_gym_case(TWO_STAGE),
        "TwoStage, `shortlist=15`": make_gym_case(TWO_STAGE, shortlist=15),
        "MultiConstraint, four limits": make_gym_case(
            MULTI_CONSTRAINT, limits=("cpa", "cpc", "cpm", "ctr")
        ),
        'MultiConstraint, `rivals="dual"`': make_gym_case(MULTI_CONSTRAINT, rivals="dual"),
        "MultiConstraint, three slots": make_gym_case(MULTI_CONSTRAINT, slots=3, budget_scale=1),
        "Channels, 4 seats, one day": make_gym_case(CHANNELS, seats=4, days=1),
        "`run_auctions` on 500,000 by 48 float32 bids": run_auction_case,
    }
    durations = harness.time_cases(cases)
    rows = [[name, 1000 * durations[name], durations[name] / durations["Y"]] for name in cases]
    print_table(["a day with", "ms", "Y"], rows, durations["Y"])
    ratio = durations[two_stage_label] / durations[one_stage_label]
    harness.record_target("Two stages take at most twice as long as one", ratio, ratio <= 2)
    ratio = durations[realistic_label] / durations["Y"]
    harness.record_target(f"{realistic_label} take at most 2 Y", ratio, ratio <= 2)
