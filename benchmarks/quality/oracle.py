"""Compare each bidding environment's oracle with a golden-section search on full episodes."""

import time
from unittest import mock

import numpy as np
import typer

from autobid_env.base.registry import make_config
from autobid_env.bidding.market import oracle as market_oracle
from autobid_env.bidding.oracle import search_best_constant
from benchmarks.inputs import (
    DENSE,
    FROZEN,
    MARKET,
    MULTI_CONSTRAINT,
    REPLAY,
    TWO_STAGE,
    enter_temporary_directory,
    make_replay_settings,
    shorten_id,
)
from benchmarks.tables import print_table

MAX_DIFFERENCE = 0.003
CASES = [
    *((env_id, {}) for env_id in (MARKET, DENSE, MULTI_CONSTRAINT, TWO_STAGE, FROZEN, REPLAY)),
    (MARKET, {"budget_ratio": 0.2}),
    (MARKET, {"budget_ratio": 5}),
    (MARKET, {"pricing": "first-price"}),
    (MARKET, {"goal": "lowest-cost", "seats": 6}),
    (REPLAY, {"pricing": "first-price"}),
    (REPLAY, {"cpa": 5000}),
]


def compute_reference_scores(env_id, config, seeds, seats):
    """Return the scores of the search that neither samples nor sorts."""
    if env_id != MULTI_CONSTRAINT:
        return search_best_constant(config, config.stopping_budget, seeds, seats, None).scores
    with mock.patch.object(market_oracle, "MIN_IMPRESSIONS", np.inf):
        return config.oracle(seeds, seats)


def compare_oracles(env_id: str, settings: dict, episodes: int) -> list[float]:
    """Return the ratio of the mean scores, the extreme ratios of one episode, and the speedup."""
    log_settings = make_replay_settings(100_000, 5_000_000) if env_id == REPLAY else {}
    config = make_config(env_id, **log_settings | settings)
    seeds = config.make_evaluation_seeds("evaluation", 0, episodes)
    seats = config.make_evaluation_seats(episodes)
    config.oracle(seeds[:1], seats[:1])  # This compiles the kernels.
    start_time = time.thread_time()
    scores = config.oracle(seeds, seats)
    seconds = time.thread_time() - start_time
    reference = compute_reference_scores(env_id, config, seeds, seats)
    reference_seconds = time.thread_time() - start_time - seconds
    ratios = scores[reference > 0] / reference[reference > 0]
    return [scores.sum() / reference.sum(), ratios.min(), ratios.max(), reference_seconds / seconds]


def main(episodes: int = 48):
    """Print the comparison. Exit with an error if a mean differs by more than 0.3%."""
    rows, differences = [], []
    with enter_temporary_directory():
        for env_id, settings in CASES:
            *ratios, speedup = compare_oracles(env_id, settings, episodes)
            name = ", ".join([shorten_id(env_id), *(f"`{k}={v}`" for k, v in settings.items())])
            rows.append([name, *(f"{ratio - 1:+.2%}" for ratio in ratios), speedup])
            differences.append(abs(ratios[0] - 1))
    print_table(["oracle over the search", "mean", "lowest", "highest", "speedup"], rows)
    if max(differences) > MAX_DIFFERENCE:
        raise SystemExit(f"a mean differs by {max(differences):.2%}, over {MAX_DIFFERENCE:.1%}")


if __name__ == "__main__":
    typer.run(main)
