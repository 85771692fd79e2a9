"""Measure the price model and bid shading on real logs in which every price is known.

Each log has no header, and its first columns are the click, the market price and the predicted
click rate, as in the iPinYou logs. `censoring` hides what an exchange would hide, and compares
replays with those of the full log. `shading` compares shaded and linear first-price bids.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import autobid_env
from benchmarks.tables import print_table

WIN_RATE, BID_NOISE = 0.3, 0.5
MULTIPLIER_RATIOS = 0.6, 0.8, 1.0, 1.2, 1.4
RANKED_POLICIES = "constant:ratio=0.6", "constant", "constant:ratio=3", "pacer"
EPISODE_SIZE = 10_000
BUDGET_FRACTIONS = 1 / 32, 1 / 8, 1 / 2
TOTALS = "expected_conversions", "cost"


def write_log(directory: Path, name: str, **columns: np.ndarray) -> Path:
    pyarrow.parquet.write_table(pa.table(columns), path := directory / f"{name}.parquet")
    return path


def replay(policies: list[str], log: Path, **settings: object) -> autobid_env.Table:
    settings = {"episode_size": EPISODE_SIZE, "goal": "lowest-cost", "oracle": False} | settings
    return autobid_env.evaluate(policies, "AutoBid-Replay-v0", log=log, **settings)


def measure_censoring(
    directory: Path, prices: np.ndarray, values: np.ndarray, seed_count: int
) -> Iterator[dict[str, object]]:
    full_log = write_log(directory, "full", price=prices, value=values)
    constants = [f"constant:ratio={ratio}" for ratio in MULTIPLIER_RATIOS]
    for pricing in ("gsp", "first-price"):
        errors, is_covered, same_ranking_count = [], [], 0
        for seed in range(seed_count):
            noise = np.random.default_rng(seed).lognormal(0, BID_NOISE, len(prices))
            multiplier = np.quantile(prices / np.maximum(values * noise, 1e-30), WIN_RATE)
            bids = multiplier * values * noise
            won = bids >= prices
            paid = np.where(won, prices if pricing == "gsp" else bids, np.nan)
            log = write_log(directory, "censored", price=paid, value=values, bid=bids, won=won)
            settings = {"cpa": multiplier, "pricing": pricing, "budget": 1e12}
            tables = [replay(constants, path, **settings) for path in (full_log, log)]
            for expected, actual in zip(*tables, strict=True):
                for name in TOTALS:
                    mean, low, high = actual.estimate(name)
                    errors.append(abs(mean / expected.means[name] - 1))
                    is_covered.append(low <= expected.means[name] <= high)
            settings["budget"] = np.nansum(paid) / len(prices) * EPISODE_SIZE
            tables = [replay(list(RANKED_POLICIES), path, **settings) for path in (full_log, log)]
            scores = [[row.means["expected_score"] for row in table] for table in tables]
            same_ranking_count += np.array_equal(*np.argsort(scores))
        yield {
            "pricing": pricing,
            "mean error": f"{np.mean(errors):.1%}",
            "max error": f"{max(errors):.1%}",
            "coverage": f"{np.mean(is_covered):.0%}",
            "same ranking": f"{same_ranking_count} of {seed_count}",
        }


def measure_shading(
    directory: Path, prices: np.ndarray, values: np.ndarray, seed_count: int
) -> Iterator[dict[str, object]]:
    """Fit on the earlier half, and test on the later one. No part of this is random."""
    log, half = write_log(directory, "full", price=prices, value=values), len(prices) // 2
    landscape = autobid_env.BidLandscape.fit(price=prices[:half], value=values[:half])
    test_prices, test_values = prices[half:], values[half:]
    for fraction in BUDGET_FRACTIONS:
        budget, outcomes = fraction * test_prices.sum(), []
        for shade in (lambda worths, _: worths), landscape.optimal_bid:
            low, high = 1e-9, 1e12  # Bisect for the highest multiplier that the budget allows.
            for _ in range(50):
                middle = np.sqrt(low * high)
                bids = shade(middle * test_values, test_values)
                is_affordable = bids[bids >= test_prices].sum() <= budget
                low, high = (middle, high) if is_affordable else (low, middle)
            bids = shade(worths := low * test_values, test_values)
            outcomes.append(test_values[won := bids >= test_prices].sum())
        surplus_share = (worths - bids)[won].sum() / np.maximum(worths - test_prices, 0).sum()
        settings = {"pricing": "first-price", "split": "test", "split_at": 0.5, "oracle": True}
        settings["budget"] = fraction * prices.mean() * EPISODE_SIZE
        linear, shaded = (
            replay(["pacer"], log, bid_shading=is_shaded, **settings)[0].of_oracle
            for is_shaded in (False, True)
        )
        yield {
            "budget": f"1/{1 / fraction:.0f}",
            "value over the best linear bid": f"{outcomes[1] / outcomes[0] - 1:+.1%}",
            "hindsight surplus": f"{surplus_share:.1%}",
            "pacer of oracle": f"{linear:.1%}",
            "with shading": f"{shaded:.1%}",
        }


def main() -> None:
    measurements = {"censoring": measure_censoring, "shading": measure_shading}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=5, help="of the noise on the logged bids")
    parser.add_argument("--sort", type=Path, nargs="*", default=[], help="logs to sort by column 4")
    arguments, rows = parser.parse_args(), []
    for path in arguments.logs:
        columns = np.loadtxt(path).T
        if path in arguments.sort:
            columns = columns[:, np.argsort(columns[3], kind="stable")]
        with tempfile.TemporaryDirectory() as directory:
            measure = measurements[arguments.measurement]
            results = measure(Path(directory), *columns[1:3], arguments.seeds)
            rows += [{"log": path.stem} | result for result in results]
    print_table(list(rows[0]), [row.values() for row in rows])


if __name__ == "__main__":
    main()
