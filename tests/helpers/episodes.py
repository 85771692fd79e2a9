"""Run whole episodes."""

import numpy as np

from autobid_env.base.registry import make_config, make_policy
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment

SMALL = {"impressions": 20_000}


def run_episode(env, seed=None, act=lambda observation: np.zeros(1, np.float32), options=None):
    """Return the observations, the rewards and the last info of one episode."""
    observations, rewards, done = [env.reset(seed=seed, options=options)[0]], [], False
    while not done:
        observation, reward, done, truncated, info = env.step(act(observations[-1]))
        assert not truncated
        observations.append(observation)
        rewards.append(reward)
    return np.array(observations), np.array(rewards), info


def make_action(space, level):
    """Return the action at `level`, from -1 to 1, of a box or of a discrete space."""
    if space.dtype.kind == "f":
        return np.full(space.shape, level, np.float32)
    max_action = np.asarray(space.nvec if space.shape else space.n) - 1
    return np.rint((level + 1) / 2 * max_action).astype(np.int64)


def run_market(specs, seeds, env="AutoBid-v0", after_step=None, **settings):
    """Return totals of shape (episodes, seats), with specs[i % len(specs)] in seat i."""
    problem = make_config(env, **settings)
    seats = np.arange(problem.seats).reshape(-1, len(specs)).T
    policies = [make_policy(spec) for spec in specs]
    assignment = SeatAssignment(policies, np.tile(seats, (len(seeds), 1, 1)))
    totals = run_episodes(problem, assignment, np.array(seeds, np.uint64), after_step)
    return {name: t.transpose(0, 2, 1).reshape(len(seeds), -1) for name, t in totals.items()}
