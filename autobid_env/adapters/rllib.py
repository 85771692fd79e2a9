"""RLlib modules and checkpoints as policies. Loading one does not start Ray."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from autobid_env.adapters.trained_policy import TrainedPolicy
from autobid_env.base.error_messages import describe_error
from autobid_env.base.policy import Policy
from autobid_env.base.types import Columns
from autobid_env.utils.imports import import_optional
from autobid_env.utils.types import Array

_MODULES_DIRECTORY = "learner_group/learner/rl_module"


class RLlibPolicy(TrainedPolicy):
    """Plays the deterministic actions of a torch RLModule."""

    def __init__(self, module: Any, clip_actions: bool = True) -> None:
        if module.is_stateful():
            raise ValueError("a recurrent RLModule needs a Policy of your own, to keep its state")
        super().__init__(type(module).__name__, module.observation_space, module.action_space)
        self._module = module
        self._clip_actions = clip_actions and isinstance(module.action_space, spaces.Box)

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Any:
        torch = import_optional("torch", extra="rllib")
        with torch.no_grad():
            outputs = self._module.forward_inference({"obs": torch.from_numpy(observations)})
            actions = self._select_actions(outputs).numpy()
        return np.clip(actions, -1, 1) if self._clip_actions else actions

    def _select_actions(self, outputs: dict[str, Any]) -> Any:
        if "actions" in outputs:
            return outputs["actions"]
        distribution_class = self._module.get_inference_action_dist_cls()
        distribution = distribution_class.from_logits(outputs["action_dist_inputs"])
        if hasattr(distribution, "_squash"):
            # TorchSquashedGaussian.to_deterministic omits the tanh that training samples get.
            return distribution._squash(distribution.loc)
        return distribution.to_deterministic().sample()


def adapt_module(module: Any, create_copy: Callable[[], Any]) -> Policy | None:
    """Return a policy for an RLModule, and None for any other object."""
    return RLlibPolicy(module) if hasattr(module, "forward_inference") else None


def load_checkpoint(path: Path, settings: dict[str, Any]) -> Policy | None:
    """Return a policy for the checkpoint of an algorithm or a module, and None for other paths."""
    directory = path.resolve()
    prefix = f"{_MODULES_DIRECTORY}/*/" if (directory / _MODULES_DIRECTORY).is_dir() else ""
    module_directories = sorted(file.parent for file in directory.glob(f"{prefix}module_state.*"))
    if not module_directories:
        return None
    if settings:
        raise ValueError(f"{path} is an RLlib checkpoint, which takes no settings")
    if len(module_directories) > 1:
        choices = ", ".join(map(str, module_directories))
        raise ValueError(f"{path} has several modules. Give one: {choices}")
    rl_module = import_optional("ray.rllib.core.rl_module", extra="rllib")
    config = _read_algorithm_config(module_directories[0])
    for pipeline in ("env_to_module", "module_to_env"):
        if config.get(f"_{pipeline}_connector") is not None:
            raise ValueError(
                f"{path} was trained with a custom {pipeline}_connector, such as a filter or a "
                "preprocessor. Apply the connector in your own Policy"
            )
    # On the action space [-1, 1], normalize_actions has the same effect as clip_actions.
    clip_actions = config.get("normalize_actions", True) or config["clip_actions"]
    return RLlibPolicy(rl_module.RLModule.from_checkpoint(module_directories[0]), clip_actions)


def _read_algorithm_config(module_directory: Path) -> dict[str, Any]:
    """Return the config of the enclosing algorithm checkpoint, or {} if there is none."""
    for directory in module_directory.parents[:4]:
        if any(directory.glob("algorithm_state.*")):
            path = directory / "class_and_ctor_args.pkl"
            try:
                arguments, _ = pickle.loads(path.read_bytes())["ctor_args_and_kwargs"]
                return dict(arguments[0])
            except Exception as error:
                cause = describe_error(error)
                raise ValueError(f"cannot read the training config {path}: {cause}") from error
    return {}
