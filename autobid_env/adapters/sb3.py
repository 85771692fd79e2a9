"""Create Stable-Baselines3 environments. Importing this module does not import SB3."""

from typing import Any

from autobid_env.adapters.episodes import EpisodeManager
from autobid_env.adapters.pettingzoo import Controlled, parse_controlled_seats
from autobid_env.base.registry import make_config
from autobid_env.base.settings import check_count
from autobid_env.utils.imports import import_optional


def sb3_vec_env(
    id: str = "AutoBid-v0",
    n_envs: int = 1,
    *,
    controlled: Controlled | None = None,
    seed: int | None = None,
    threads: int = 1,
    render_mode: str | None = None,
    **settings: Any,
) -> Any:
    """Return `n_envs` markets as one SB3 VecEnv in a VecMonitor. Other keywords are settings.

    With `controlled`, each of those seats of each market is one of SB3's environments.
    """
    vec_env = import_optional("stable_baselines3.common.vec_env", extra="sb3")
    from autobid_env.adapters.sb3_env import SB3VecEnv

    problem = make_config(id, **settings)
    seats = None if controlled is None else parse_controlled_seats(problem, controlled)
    episodes = EpisodeManager(problem, check_count("n_envs", n_envs), threads, render_mode, seats)
    env = SB3VecEnv(episodes)
    env.seed(seed)
    return vec_env.VecMonitor(env)
