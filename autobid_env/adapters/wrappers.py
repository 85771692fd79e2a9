"""Wrappers that hand `constraint_cost` to a learner."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from autobid_env.adapters.lagrange_multiplier import LagrangeMultiplier, get_constraint_cost


class SafeRLWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Puts `constraint_cost` in `info["cost"]`, where safe-RL libraries read it.

    The total spend moves to `info["spend"]`. With `six_tuple`, `step` follows Safety-Gymnasium's
    API: (observation, reward, cost, terminated, truncated, info).
    """

    def __init__(self, env: gym.Env[Any, Any], six_tuple: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, six_tuple=six_tuple)
        super().__init__(env)
        self.six_tuple = six_tuple

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**keywords)
        return observation, _replace_cost(info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = _replace_cost(info)
        costs = [info["cost"]] if self.six_tuple else []
        return observation, reward, *costs, terminated, truncated, info


def add_lagrangian(env: Any, multiplier: LagrangeMultiplier | None = None) -> Any:
    """Wrap `env` so that its reward is `reward - multiplier.value * constraint_cost`.

    `env` comes from `gym.make`, `gym.make_vec` or `sb3_vec_env`. The multiplier is updated at every
    step, so that the mean cost tends to 0 or less. It is the wrapper's attribute `multiplier`.
    """
    multiplier = multiplier or LagrangeMultiplier()
    if isinstance(env, gym.Env):
        return LagrangianWrapper(env, multiplier)
    if isinstance(env, VectorEnv):
        return LagrangianVectorWrapper(env, multiplier)
    if not hasattr(env, "step_wait"):
        raise ValueError(
            f"env must come from gym.make, gym.make_vec or sb3_vec_env, not {type(env).__name__}"
        )
    from autobid_env.adapters.sb3_env import LagrangianVecEnv

    return LagrangianVecEnv(env, multiplier)


class LagrangianWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env[Any, Any], multiplier: LagrangeMultiplier) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, multiplier=multiplier)
        super().__init__(env)
        self.multiplier = multiplier

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        cost = np.float64(get_constraint_cost(info))
        reward = float(self.multiplier.penalize_rewards(reward, cost))
        return observation, reward, terminated, truncated, info


class LagrangianVectorWrapper(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], multiplier: LagrangeMultiplier) -> None:
        super().__init__(env)
        self.multiplier = multiplier

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        costs = get_constraint_cost(info)
        if "final_info" in info:  # `final_info` has the cost of the rows that just reset.
            costs = costs + get_constraint_cost(info["final_info"])
        rewards = self.multiplier.penalize_rewards(rewards, costs)
        return observations, rewards, terminated, truncated, info


def _replace_cost(info: dict[str, Any]) -> dict[str, Any]:
    spend = {"spend": info["cost"]} if "cost" in info else {}
    return info | spend | {"cost": get_constraint_cost(info)}
