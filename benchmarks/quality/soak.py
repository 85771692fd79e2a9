"""Run a million steps of each environment with random and extreme actions.

It fails on a NaN, an observation out of bounds, an overspent budget, or growing memory.
"""

import gc
import sys
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import psutil
import typer

from benchmarks.inputs import CHANNELS, enter_temporary_directory, make_settings_by_id, shorten_id
from benchmarks.tables import print_table

EXTREMES = [-1e300, -1, -1e-300, 0, 1, 1e300]
MAX_GROWTH_MEGABYTES, MAX_GROWTH_BLOCKS = 4, 1000
"""The limits on memory growth. Leaking one object per call would far exceed the block limit."""


class SoakResult(NamedTuple):
    episodes: int
    max_budget_fraction: float
    """The maximum over seats of summed step costs divided by the budget. NaN without budgets."""
    megabytes: float
    """The growth of resident memory after the first fifth of the steps."""
    blocks: int
    """The growth of Python's allocated blocks over the same steps."""


def sample_actions(space: gym.Space, modes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`modes` selects per environment: the minimum, the maximum, random extremes, or uniform."""
    if space.dtype.kind == "f":
        shape, modes = (len(modes), *space.shape), modes[:, None]
        return np.choose(modes, [-1, 1, rng.choice(EXTREMES, shape), rng.uniform(-1, 1, shape)])
    max_action, size = space.n - 1, len(modes)
    return np.choose(
        modes, [0, max_action, rng.choice([0, max_action], size), rng.integers(0, space.n, size)]
    )


def run_soak_test(env_id: str, steps: int, num_envs: int, **settings) -> SoakResult:
    envs = gym.make_vec(env_id, num_envs, autoreset_mode="Disabled", **settings)
    simulator, seat_indices = envs._episodes.simulator, np.arange(num_envs * envs.config.seats)
    space, rng = envs.single_observation_space, np.random.default_rng(0)
    modes, spend = np.arange(num_envs) % 4, np.zeros((num_envs, envs.config.seats))
    call_count, episodes, max_budget_fraction = -(-steps // num_envs), 0, np.nan
    envs.reset(seed=0)
    for call_index in range(call_count):
        if call_index == call_count // 5:
            initial_memory = _measure_memory()
        observations, rewards, done, _, _ = envs.step(
            sample_actions(envs.single_action_space, modes, rng)
        )
        assert ((space.low <= observations) & (observations <= space.high)).all(), (
            f"{env_id}: an observation is out of bounds"
        )
        assert np.isfinite(rewards).all(), f"{env_id}: a reward is not finite"
        spend += (
            simulator.feedback(seat_indices).get("cost", np.zeros(num_envs)).reshape(spend.shape)
        )
        if done.any():
            totals = simulator.totals(seat_indices.reshape(num_envs, -1)[done].ravel())
            for name, total in totals.items():
                assert np.isfinite(total).all(), f"{env_id}: {name} is not finite"
            if "budget" in totals:
                assert (totals["cost"] <= totals["budget"]).all(), f"{env_id}: overspent"
                max_budget_fraction = np.fmax(
                    max_budget_fraction, (spend[done].ravel() / totals["budget"]).max()
                )
                # The tolerance covers rounding errors in the sums.
                assert max_budget_fraction <= 1 + 1e-12, f"{env_id}: its steps overspent"
            episodes, spend[done] = episodes + int(done.sum()), 0
            modes[done] = rng.integers(4, size=done.sum())
            envs.reset(options={"reset_mask": done})
    megabytes, blocks = _measure_memory() - initial_memory
    return SoakResult(episodes, float(max_budget_fraction), megabytes, int(blocks))


def _measure_memory() -> np.ndarray:
    gc.collect()
    return np.array([psutil.Process().memory_info().rss / 2**20, sys.getallocatedblocks()])


def main(steps: int = 1_000_000, num_envs: int = 32, impressions: int = 2000):
    """Run each environment for `steps` steps in total, over `num_envs` parallel episodes."""
    with enter_temporary_directory():
        cases = make_settings_by_id(impressions=impressions)
        cases[CHANNELS]["budget"] = 0.15 * impressions  # This ratio is the default's.
        results = {
            shorten_id(name): run_soak_test(name, steps, num_envs, **settings)
            for name, settings in cases.items()
        }
    rows = [
        [
            name,
            f"{result.episodes:,}",
            result.max_budget_fraction,
            f"{result.megabytes:.1f}",
            str(result.blocks),
        ]
        for name, result in results.items()
    ]
    print_table(["soak", "episodes", "max spend / budget", "growth, MB", "growth, blocks"], rows)
    for name, result in results.items():
        assert result.megabytes <= MAX_GROWTH_MEGABYTES, f"{name}: memory grew"
        assert result.blocks <= MAX_GROWTH_BLOCKS, f"{name}: Python objects leaked"


if __name__ == "__main__":
    typer.run(main)
