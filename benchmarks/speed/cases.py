"""Benchmark cases that run episodes through each interface. The unit of work is one episode."""

import gymnasium as gym
import numpy as np

import autobid_env
from benchmarks.speed.harness import Case

CONTINUOUS_ACTION = 0.1


def make_gym_case(env_id: str, seed: int = 0, **settings) -> Case:
    env = gym.make(env_id, **settings)
    action, seeds = _make_action(env.action_space), _make_seeds(env.unwrapped.config, seed)

    def run_episodes():
        for episode_seed in seeds:
            env.reset(seed=episode_seed)
            while not env.step(action)[2]:
                pass
        return len(seeds)

    return run_episodes


def make_pettingzoo_case(env_id: str, **settings) -> Case:
    env = autobid_env.parallel_env(env_id, **settings)
    actions = {agent: _make_action(env.action_space(agent)) for agent in env.possible_agents}
    seeds = _make_seeds(env.config, 0)

    def run_episodes():
        for seed in seeds:
            env.reset(seed=seed)
            while env.agents:
                env.step(actions)
        return len(seeds)

    return run_episodes


def make_vector_case(env_id: str, num_envs: int, **settings) -> Case:
    envs = gym.make_vec(env_id, num_envs, **settings)
    actions = _make_action(envs.action_space)

    def run_episodes():
        envs.reset(seed=0)
        return _count_finished_episodes(envs, actions, envs.config)

    return run_episodes


def make_sb3_case(env_id: str, num_envs: int, **settings) -> Case:
    envs = autobid_env.sb3_vec_env(env_id, num_envs, **settings)
    actions = np.array([_make_action(envs.action_space)] * num_envs)

    def run_episodes():
        envs.seed(0)
        envs.reset()
        return _count_finished_episodes(envs, actions, envs.venv.config)

    return run_episodes


def make_evaluation_case(env_id: str, episodes: int, **settings) -> Case:
    """Return a case that calls `evaluate` on a plain function, without the oracle."""
    action = _make_action(gym.make(env_id, **settings).action_space)

    def repeat_action(observations):
        return np.array([action] * len(observations))

    def run_episodes():
        table = autobid_env.evaluate(repeat_action, env_id, episodes, oracle=False, **settings)
        return len(table.seeds)

    return run_episodes


def _make_action(space: gym.Space) -> np.ndarray:
    """Return `CONTINUOUS_ACTION`, or 1 (one ad per screen) if `space` is discrete."""
    return np.full(space.shape, CONTINUOUS_ACTION if space.dtype.kind == "f" else 1, space.dtype)


def _make_seeds(config, first_seed: int) -> range:
    """Feed episodes are short and vary in length, so a representative sample needs 50."""
    return range(first_seed, first_seed + (50 if config.choices else 1))


def _count_finished_episodes(envs, actions: np.ndarray, config) -> int:
    """Step a vector environment for one episode length, or for ten in the feed."""
    step_count = config.steps * (10 if config.choices else 1)
    return sum(np.count_nonzero(envs.step(actions)[2]) for _ in range(step_count))
