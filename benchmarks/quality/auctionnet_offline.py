"""Compare `protocol="auctionnet-offline"` with AuctionNet's own evaluator, tick by tick.

python -m benchmarks.quality.auctionnet_offline CHECKOUT RAW_LOG     (needs pandas and torch)
"""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import typer

import autobid_env

RATIOS = (0.8, 1.0, 1.5)


def run_auctionnet(runner, log: pd.DataFrame, seat: int, ratio: float):
    """Return each tick's wins and cost, before the first tick whose cost exceeds the budget."""
    seat_rows, calls = log[log.advertiserNumber == seat], []
    budget, cpa = seat_rows.budget.iloc[0], seat_rows.CPAConstraint.iloc[0]
    strategy = SimpleNamespace(name="", budget=budget, remaining_budget=budget, cpa=cpa)
    strategy.bidding = lambda tick, values, *_: ratio * cpa * values

    class Loader(runner.LOADER):
        def _get_raw_data(self):  # The original writes a pickle next to the log.
            return seat_rows

    class Env(runner.ENV):
        def simulate_ad_bidding(self, *arguments):
            outcome = super().simulate_ad_bidding(*arguments)
            calls.append((outcome[2].sum(), outcome[1].sum(), strategy.remaining_budget))
            return outcome

    runner.TestDataLoader, runner.OfflineEnv = Loader, Env
    runner.PlayerBiddingStrategy = lambda: strategy
    with redirect_stdout(None):
        runner.run_test()
    tick_count = next(
        (i for i, (_, cost, remaining_budget) in enumerate(calls) if cost > remaining_budget),
        len(calls),
    )
    return np.array(calls)[:tick_count, :2]


def run_replay(path: Path, seat: int, ratio: float):
    ticks = []

    class Bidder(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return ratio * self.cpa * values

        def observe(self, results):
            ticks.append((results.shown.sum(), results.prices.sum()))

    settings = {"log": path, "protocol": "auctionnet-offline", "seat": seat}
    autobid_env.evaluate(Bidder, "AutoBid-Replay-v0", oracle=False, **settings)
    return np.array(ticks)


def main(checkout: Path, raw_log: Path):
    sys.path.insert(0, str(checkout / "strategy_train_env"))
    from run import run_evaluate as runner

    logging.disable(logging.INFO)
    runner.LOADER, runner.ENV = runner.TestDataLoader, runner.OfflineEnv
    log = pd.read_csv(raw_log, float_precision="round_trip")
    differences = []
    for seat in log.advertiserNumber.unique().astype(int).tolist():
        for ratio in RATIOS:
            expected = run_auctionnet(runner, log, seat, ratio)
            differences.append(abs(run_replay(raw_log, seat, ratio)[: len(expected)] - expected))
    wins, cost = np.concatenate(differences).T
    print(f"{len(differences)} days, {len(wins):,} ticks before a budget ran out.")
    print(
        f"Ticks whose wins differ: {np.count_nonzero(wins)}. Largest gap in cost: {cost.max():.1e}."
    )


if __name__ == "__main__":
    typer.run(main)
