"""The base class of policies that wrap a model from a training library."""

from typing import Any

import numpy as np
from gymnasium import spaces

from autobid_env.adapters import spaces as problem_spaces
from autobid_env.base.policy import StatelessPolicy
from autobid_env.base.problem import Problem

_WRAPPER_HINT = "Apply the training wrapper's transformation in your own Policy"


class TrainedPolicy(StatelessPolicy):
    """A model that plays only where its observation and action spaces are the environment's."""

    def __init__(self, name: str, observation_space: Any, action_space: Any) -> None:
        if not isinstance(observation_space, spaces.Box) or len(observation_space.shape) != 1:
            raise ValueError(
                f"{name} was trained on the observation space {observation_space!s:.80}, but the "
                f"environment's observations are flat vectors. {_WRAPPER_HINT}"
            )
        self.name = name
        self._observation_space, self._action_space = observation_space, action_space
        self.observation_size = observation_space.shape[0]
        self.action_scale = getattr(action_space, "action_scale", None)

    def meet(self, problem: Problem) -> None:
        """Raise ValueError if a space of the model differs from that of `problem`."""
        expected_actions = problem_spaces.make_action_space(problem.choices, problem.action_size)
        if not _are_spaces_equal(self._action_space, expected_actions):
            raise ValueError(
                f"{self.name} was trained on the action space {self._action_space}, but the "
                f"environment's is {expected_actions}. {_WRAPPER_HINT}"
            )
        observation_set = problem.observation_for(self)
        expected_observations = problem_spaces.make_observation_space(
            problem.features(observation_set)
        )
        if not _are_spaces_equal(self._observation_space, expected_observations):
            raise ValueError(
                f"{self.name} was trained on an observation space whose bounds differ from those "
                f"of the observation set {observation_set!r}, so it was trained in another "
                f"environment or under an observation wrapper. {_WRAPPER_HINT}"
            )


def _are_spaces_equal(actual: spaces.Space[Any], expected: spaces.Space[Any]) -> bool:
    """Compare two spaces, ignoring the floating-point precision of a Box."""
    if isinstance(actual, spaces.Box) and isinstance(expected, spaces.Box):
        return (
            actual.dtype is not None
            and actual.dtype.kind == "f"
            and actual.shape == expected.shape
            and np.allclose([actual.low, actual.high], [expected.low, expected.high])
        )
    return actual == expected
