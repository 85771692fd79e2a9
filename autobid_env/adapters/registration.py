"""Register a problem under an id, with this package and with Gymnasium."""

from typing import Any

import gymnasium

from autobid_env.base.problem import Problem
from autobid_env.base.registry import ENVIRONMENTS, EnvRegistration


def register(env_id: str, problem: type[Problem], summary: str = "", /, **preset: Any) -> None:
    """Make `env_id` known to `gym.make`, `gym.make_vec` and every function that takes an id.

    Args:
        env_id: The id, such as "Reserve-v0".
        problem: The `Problem` subclass. Further keywords override its settings' defaults.
        summary: A one-line description for `autobid list`.
    """
    gymnasium.register(
        env_id,
        entry_point="autobid_env.adapters.single:AutoBidEnv",
        vector_entry_point="autobid_env.adapters.vector_factory:make_vector_env",
        kwargs={"env_id": env_id},
    )
    ENVIRONMENTS[env_id] = EnvRegistration(summary, problem, preset)
