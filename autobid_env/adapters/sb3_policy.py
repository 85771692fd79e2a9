"""Stable-Baselines3 and sb3-contrib models as policies. Importing this module imports neither."""

import inspect
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autobid_env.adapters.trained_policy import TrainedPolicy
from autobid_env.base.error_messages import describe_error
from autobid_env.base.policy import Policy
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.base.types import Columns
from autobid_env.utils.imports import import_optional
from autobid_env.utils.types import Array


class SB3Policy(TrainedPolicy):
    """Plays a network's deterministic actions, with one LSTM state per row if it is recurrent."""

    def __init__(self, name: str, network: Any, normalizer: Any = None) -> None:
        super().__init__(name, network.observation_space, network.action_space)
        if "action_masks" in inspect.signature(network.predict).parameters:
            raise ValueError(
                f"{name} needs action_masks, which the environment does not provide. "
                "Pass the masks of its training to predict in your own Policy"
            )
        self._network, self._normalizer = network, normalizer
        self._lstm_states: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self._normalizer is not None:
            # An unpickled VecNormalize lacks these attributes, and cannot be pickled without them.
            for attribute in ("class_attributes", "returns"):
                vars(self._normalizer).setdefault(attribute, {})
        lstm_states = None if self._lstm_states is None else self._lstm_states.copy()
        return vars(self) | {"_lstm_states": lstm_states}

    def start(self, size: int) -> None:
        if hasattr(self._network, "lstm_hidden_state_shape"):
            layer_count, _, hidden_size = self._network.lstm_hidden_state_shape
            self._lstm_states = np.zeros((2, layer_count, size, hidden_size), np.float32)

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        if self._lstm_states is not None:
            self._lstm_states[:, :, rows] = 0

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Any:
        if self._normalizer is not None:
            observations = self._normalizer.normalize_obs(observations)
        if self._lstm_states is None:
            return self._network.predict(observations, deterministic=True)[0]
        states = tuple(self._lstm_states.take(rows, axis=2))
        actions, states = self._network.predict(observations, states, deterministic=True)
        self._lstm_states[:, :, rows] = states
        return actions


def adapt_model(model: Any, create_copy: Callable[[], Any]) -> Policy | None:
    """Return a policy for an SB3 algorithm or policy object, and None for any other object."""
    if not any(base.__module__.startswith("stable_baselines3.") for base in type(model).__mro__):
        return None
    name = type(model).__name__
    if not hasattr(model, "get_vec_normalize_env"):
        return SB3Policy(name, model)
    normalizer = model.get_vec_normalize_env()
    if normalizer is None and _needs_statistics(vars(model)):
        raise ValueError(
            f"{name} was trained under VecNormalize, and has lost its statistics. Load it with "
            "env=VecNormalize.load(...), or give its zip as model.zip:vec_normalize=FILE"
        )
    return SB3Policy(name, model.policy, normalizer)


def load_zip(path: Path, settings: dict[str, Any]) -> Policy | None:
    """Return a policy for the zip file of an SB3 model, and None for any other path."""
    if path.suffix != ".zip":
        return None
    for key in settings:
        if key != "vec_normalize":
            raise make_unknown_name_error("setting", key, ["vec_normalize"])
    save_util = import_optional("stable_baselines3.common.save_util", extra="sb3")
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a complete zip file")
    attributes, parameters, _ = save_util.load_from_zip_file(path, device="cpu")
    if not attributes or "policy" not in parameters:
        raise ValueError(f"{path} holds no SB3 model")
    normalizer = None
    if settings:
        statistics_path = Path(str(settings["vec_normalize"])).expanduser()
        normalizer = _load_normalizer(statistics_path, attributes["observation_space"])
    elif _needs_statistics(attributes):
        raise ValueError(
            f"{path} was trained under VecNormalize, whose statistics are not in the zip. "
            f"Give the file that VecNormalize.save wrote: {path}:vec_normalize=FILE"
        )
    network = _build_network(attributes)
    network.load_state_dict(parameters["policy"])
    return SB3Policy(str(path), network, normalizer)


def _build_network(attributes: Mapping[str, Any]) -> Any:
    """Instantiate the saved `policy_class`, which makes the algorithm's class unnecessary."""
    policy_class, keywords = attributes["policy_class"], dict(attributes["policy_kwargs"])
    if attributes.get("use_sde"):
        keywords["use_sde"] = True
    # ARS has no optimizer, so its policies alone take no learning rate schedule.
    schedule = [] if "n_delta" in attributes else [lambda _: 0.0]
    return policy_class(
        attributes["observation_space"], attributes["action_space"], *schedule, **keywords
    )


def _needs_statistics(attributes: Mapping[str, Any]) -> bool:
    """Return whether an algorithm's `attributes` show that it was trained under VecNormalize."""
    if attributes.get("_last_original_obs") is None:
        return False
    if "replay_buffer_class" not in attributes:
        return True
    # Off-policy algorithms set _last_original_obs without VecNormalize too. Standardized
    # observations show there as negative values of features whose lower bound is 0.
    observations, space = attributes.get("_last_obs"), attributes["observation_space"]
    return isinstance(observations, np.ndarray) and bool(
        np.any((observations < space.low) | (observations > space.high))
    )


def _load_normalizer(path: Path, observation_space: Any) -> Any:
    """Load the VecNormalize in `path`, which must have the model's `observation_space`."""
    vec_env = import_optional("stable_baselines3.common.vec_env", extra="sb3")
    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:
        raise ValueError(f"cannot load vec_normalize={path}: {describe_error(error)}") from error
    if not isinstance(normalizer, vec_env.VecNormalize):
        raise ValueError(f"vec_normalize={path} is not a file that VecNormalize.save wrote")
    if normalizer.observation_space != observation_space:
        raise ValueError(f"vec_normalize={path} has another observation space than the model")
    return normalizer
