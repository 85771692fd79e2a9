"""Export trajectory files to offline RL libraries."""

import dataclasses
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from autobid_env.adapters.spaces import make_action_space, make_observation_space
from autobid_env.bidding.observations import OBSERVATIONS
from autobid_env.data.trajectories import Trajectories, iter_trajectories, read_trajectories
from autobid_env.utils.imports import import_optional


def to_d3rlpy(path: str | Path, action_base: float | None = None) -> dict[str, Any]:
    """Return the arguments of `d3rlpy.dataset.MDPDataset`, with `Trajectories.actions`."""
    data = read_trajectories(path)
    _warn_if_clipped(_count_clipped(data, action_base) / len(data))
    choice_count = data.metadata.get("choices")
    arguments = {
        "observations": data["observation"],
        "actions": data.actions(action_base),
        "rewards": data["reward"].astype(np.float32),
        "terminals": data["done"].astype(np.float32),
        "action_size": choice_count or data["action"].shape[1],
    }
    try:
        from d3rlpy.constants import ActionSpace
    except ModuleNotFoundError:  # the arrays are also useful without d3rlpy
        return arguments
    action_space = ActionSpace.DISCRETE if choice_count else ActionSpace.CONTINUOUS
    return arguments | {"action_space": action_space}


def to_minari(path: str | Path, dataset_id: str, action_base: float | None = None) -> Any:
    """Create a local Minari dataset, with an id such as "autobid/standard-v0"."""
    minari = import_optional("minari", extra="minari")
    dataset, clipped_count, step_count = None, 0, 0
    try:
        for chunk in iter_trajectories(path):
            buffers = _make_episode_buffers(chunk, action_base)
            clipped_count += _count_clipped(chunk, action_base)
            step_count += len(chunk)
            if dataset is not None:
                dataset.update_dataset_from_buffer(buffers)
                continue
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* is set to None|env_spec is None")
                dataset = minari.create_dataset_from_buffers(
                    dataset_id,
                    buffers,
                    env=_make_env_stub(chunk, action_base),
                    algorithm_name=", ".join(chunk.metadata["policies"]),
                    description=f"Exported by autobid-env from {Path(path).name}.",
                )
    except BaseException:
        if dataset is not None:  # a partial dataset would look complete
            minari.delete_dataset(dataset_id)
        raise
    _warn_if_clipped(clipped_count / step_count)
    return dataset


def _make_env_stub(data: Trajectories, action_base: float | None) -> gym.Env[Any, Any]:
    """Return an object with the spaces and the spec that Minari stores.

    The real environment is not built, because its settings may name files to read or to run.
    """
    metadata, env = data.metadata, gym.Env[Any, Any]()
    env.observation_space = _make_observation_space(metadata)
    env.action_space = make_action_space(metadata.get("choices"), data["action"].shape[1])
    if spec := gym.registry.get(str(metadata["env"]).removeprefix("autobid_env:")):
        settings = dict(metadata["config"])
        if "noise" in settings:
            settings["noise"] = 0.0  # the recorded actions already include the exploration noise
        if action_base is not None and "action_base" in settings:
            settings["action_base"] = action_base
        env.spec = dataclasses.replace(spec, kwargs=spec.kwargs | settings)
    return env


def _make_observation_space(metadata: Mapping[str, Any]) -> gym.spaces.Box:
    if "bounds" in metadata:
        return gym.spaces.Box(*np.array(metadata["bounds"], np.float32).T)
    return make_observation_space(OBSERVATIONS[metadata["observation"]])


def _count_clipped(data: Trajectories, action_base: float | None) -> int:
    if not data.holds_multipliers:
        return 0
    return int(((abs(data.actions(action_base)) > 1 - 1e-7) & (data["action"] > 0)).sum())


def _warn_if_clipped(fraction: float) -> None:
    if fraction > 0.01:
        message = "%.0f%% of the actions lie at or past an end of [-1, 1], and were clipped. "
        hint = "Export and play with a larger action_base to keep them."
        logging.getLogger(__name__).warning(message + hint, 100 * fraction)


def _make_episode_buffers(data: Trajectories, action_base: float | None) -> list[Any]:
    """Minari requires an observation after the last step, so the last one is repeated."""
    buffer_class = import_optional("minari.data_collector", extra="minari").EpisodeBuffer
    columns = data["observation"], data.actions(action_base), data["reward"], data["done"]
    return [
        buffer_class(
            observations=np.concatenate([observations, observations[-1:]]),
            actions=actions,
            rewards=rewards,
            terminations=done,
            truncations=np.zeros_like(done),
        )
        for observations, actions, rewards, done in zip(
            *(np.split(column, data.starts[1:]) for column in columns), strict=True
        )
    ]
