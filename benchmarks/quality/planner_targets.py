"""Measure planner checkpoints on real logs, in randomized markets and under biased predictions."""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import autobid_env
from autobid_env.evaluation.report.tables import format_estimate
from benchmarks.inputs import EXTERNAL_DATA_DIRECTORY
from benchmarks.quality.real_logs import BUDGET_FRACTIONS, EPISODE_SIZE, replay, write_log
from benchmarks.tables import print_table

LOG_NAMES = "2997", "2259", "1458"
REPLAY_SETTINGS = {
    "second price": {},
    "first price, shaded": {"pricing": "first-price", "bid_shading": True}
    | {"split": "test", "split_at": 0.5},  # the earlier half fits the landscape
}
BIAS_MARKETS = {
    "every seat": {"env": "AutoBid-Dense-v0", "impressions": 200_000, "mean_value": 0.00125},
    "exchange": {"env": "AutoBid-Dense-v0", "impressions": 200_000, "seats": 1, "slots": 1}
    | {"value_distribution": "lognormal", "value_correlation": 0.2, "outside_bids": 3}
    | {"outside_mean_bid": 0.03, "budget": 5000, "cpa": 8},
}
Policies = Annotated[list[str] | None, typer.Argument(help="The checkpoints. Default: planner.")]
app = typer.Typer(add_completion=False)


def iter_logs() -> Iterator[tuple[str, Path, np.ndarray, np.ndarray]]:
    """Yield each iPinYou log's name, a Parquet file of it, its prices and its values."""
    with tempfile.TemporaryDirectory() as directory:
        for name in LOG_NAMES:
            columns = np.loadtxt(EXTERNAL_DATA_DIRECTORY / "ipinyou" / f"{name}.txt").T
            if name == "2259":  # its rows are not in the order of their hours
                columns = columns[:, np.argsort(columns[3], kind="stable")]
            prices, values = columns[1:3]
            yield name, write_log(Path(directory), name, price=prices, value=values), prices, values


@app.command("logs")
def measure_real_logs(policies: Policies = None):
    """Print the percentage of the oracle on each log, at three budgets and two pricing rules."""
    policies, rows, shares = [*(policies or ["planner"]), "pacer"], [], []
    for name, log, prices, _ in iter_logs():
        for pricing, settings in REPLAY_SETTINGS.items():
            for fraction in BUDGET_FRACTIONS:
                budget = fraction * prices.mean() * EPISODE_SIZE
                table = replay(policies, log, budget=budget, oracle=True, **settings)
                shares.append([100 * row.of_oracle for row in table])
            columns = [
                ", ".join(f"{x:.1f}" for x in column) for column in np.transpose(shares[-3:])
            ]
            rows.append([f"{name}, {pricing}", *columns])
    gaps = np.array(shares) - np.array(shares)[:, -1:]
    rows += [["mean", *np.mean(shares, axis=0)], ["lowest", *np.min(shares, axis=0)]]
    rows.append(["lowest lead over `pacer`", *(f"{gap:+.1f}" for gap in gaps.min(axis=0))])
    print_table(["log", *policies], rows)


@app.command("market")
def measure_market(policies: Policies = None, env: str = "AutoBid-v0", episodes: int = 2400):
    """Print the share of the oracle in `env`, and each policy's paired gap to the first."""
    table = autobid_env.evaluate(policies or ["planner", "pacer"], env, episodes)
    rows = [
        [
            row.policy,
            format_estimate(row.estimate("of_oracle"), ".1%"),
            format_estimate(table.difference(0, row.policy), ".2f"),
        ]
        for row in table
    ]
    print_table(["bidder", "of oracle", "behind the first"], rows)


@app.command("bias")
def measure_bias(policies: Policies = None, episodes: int = 48):
    """Print the real CPA over its limit, without price feedback and with a budget that is ample.

    A cell has the CPA over all days, the lowest and highest of a day, and the mean conversions.
    """
    policies, rows = [*(policies or ["planner"]), "pacer", "pacer:correct_bias=true"], []
    cases = product(BIAS_MARKETS, ("gsp", "first-price"), ((0.6, None), (1.7, None), (1.7, 4)))
    for market, pricing, (bias, delay) in cases:
        settings = {"pricing": pricing, "bias": bias, "delay": delay, "price_feedback": False}
        if market == "every seat":  # the rivals' limits are scaled so that prices stay typical
            settings |= {"cpa_scale": 0.4 / bias, "cpa": 4.5}
        settings |= BIAS_MARKETS[market] | {"budget_ratio": 20, "oracle": False}
        columns = []
        for row in autobid_env.evaluate(policies, episodes=episodes, **settings):
            costs, conversions = row.totals["cost"], row.totals["expected_conversions"]
            allowed_costs = conversions * row.totals["cpa"]
            ratios = (costs / np.maximum(allowed_costs, 1e-9))[conversions >= 200]
            bounds = f"{ratios.min():.2f} to {ratios.max():.2f}" if ratios.size else "none"
            columns.append(
                f"{costs.sum() / allowed_costs.sum():.2f} ({bounds}), {conversions.mean():.0f}"
            )
        rows.append([f"{market}, {pricing}, bias {bias}, delay {delay or 0} h", *columns])
    print_table(["market", *policies], rows)


if __name__ == "__main__":
    app()
