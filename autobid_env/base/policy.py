"""The Policy interface, which maps a batch of observations to a batch of actions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from autobid_env.base.types import ActionScale, Columns
from autobid_env.utils.types import Array

POLICY_EXCEPTIONS = (Exception, SystemExit)
"""The exceptions from a policy's code that are reported as a `PolicyError`."""


class PolicyError(ValueError):
    """A policy raised an exception, or returned an invalid action."""


class Policy(ABC):
    """Controls any number of seats at once. Each seat has a row index into the policy's state.

    An environment runs a clone of the policy that it is given.
    """

    observation: str | None = None
    """The name of the observation set that the policy reads. None selects the environment's."""
    observation_size: int | None = None
    """The model's input size. It selects the observation set when the set's name is unknown."""
    features: Sequence[str] | None = None
    """The feature names that the policy was trained on, which its observation set must match."""
    action_scale: ActionScale | None = None
    """A base b, for a multiplier of CPA * b ** action, or "multiplier" for raw multipliers.

    None selects the environment's scale.
    """
    episodes_per_job: int | None = None
    """An upper bound on an evaluation's batch size, for a policy that needs much memory."""
    pricing_rules: Sequence[str] = ()
    """The pricing rules that the policy was trained under, if known. Any other logs a warning."""
    name: str = ""
    """The policy's label in tables, files and error messages."""

    def clone(self) -> Self:
        """Return a deep copy. Override this to share large immutable data, such as weights."""
        try:
            return copy.deepcopy(self)
        except Exception as error:
            raise ValueError(
                f"cannot copy {type(self).__name__}: {error}. Create that object in `start`"
            ) from error

    def meet(self, config: Any) -> None:  # noqa: B027
        """Configure the policy for `config`, or raise ValueError. This runs before `start`."""

    def start(self, size: int) -> None:  # noqa: B027
        """Allocate state for rows 0 to `size` - 1. This runs once, before the first episode."""

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:  # noqa: B027
        """Clear the state of `rows` for new episodes, and seed any randomness from `seeds`."""

    @abstractmethod
    def act(self, observations: Array, rows: Array, feedback: Columns) -> ArrayLike:
        """Return one action for each of `rows`. `feedback` has the previous step's results."""


class StatelessPolicy(Policy):
    """A policy without mutable state, whose clones share its attributes."""

    def clone(self) -> Self:
        return copy.copy(self)


class FunctionPolicy(StatelessPolicy):
    """Wraps a function from a batch of Gymnasium observations to a batch of Gymnasium actions."""

    def __init__(
        self,
        function: Callable[[Array], ArrayLike],
        *,
        observation: str | None = None,
        action_scale: ActionScale | None = None,
    ) -> None:
        self.function = function
        self.observation = observation
        self.action_scale = action_scale
        self.name = getattr(function, "__name__", type(function).__name__)

    def act(self, observations: Array, rows: Array, feedback: Columns) -> ArrayLike:
        return self.function(observations)
