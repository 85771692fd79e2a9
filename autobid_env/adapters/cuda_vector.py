"""The environment of `gym.make_vec(id, device="cuda")`, whose tensors never leave the GPU."""

from typing import Any

import numpy as np
import torch

from autobid_env.adapters.episodes import EpisodeManager, Seeds
from autobid_env.adapters.lagrange_multiplier import CONSTRAINT_COST
from autobid_env.adapters.vector import AutoBidVectorEnv
from autobid_env.utils.tensors import convert_to_numpy, upload
from autobid_env.utils.types import Array


class CudaEpisodeManager(EpisodeManager):
    """Its simulator has the tensor methods of `CudaMarketSimulator`. Only `reset` waits for it."""

    simulator: Any

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.device, row_count = self.simulator.device, len(self.runner.seat_indices)
        self._is_invalid = torch.zeros(row_count, dtype=torch.bool, device=self.device)
        self._initial_summary = self._summary = self._costs = torch.zeros((), device=self.device)

    def reset(
        self, seed: Seeds = None, options: dict[str, Any] | None = None, mask: Array | None = None
    ) -> None:
        super().reset(seed, options, mask)
        if rows := self._is_invalid.nonzero()[:, 0].tolist():
            self._is_invalid.zero_()
            raise ValueError(
                f"actions must be finite, but row {rows[0]} had a NaN or an infinity since the "
                "last reset. It bid nothing in that step"
            )

    def step(self, actions: Any) -> Any:
        self.check_has_reset()
        row_count = len(self._is_invalid)
        if not isinstance(actions, torch.Tensor):
            actions = upload(self.problem.check_actions(actions, row_count), self.device)
        if actions.shape not in ((row_count,), (row_count, 1)):
            raise ValueError(f"actions must have shape {row_count, 1}, not {tuple(actions.shape)}")
        actions = actions.detach().to(self.device).reshape(-1)
        self._is_invalid |= ~actions.isfinite()
        self.simulator.submit_tensor(self._seat_indices, actions, self.problem.action_scale)
        self.simulator.step()
        previous_summary = self._summary
        self._summary = self.simulator.summarize_tensor(self._seat_indices)
        self._costs = self._summary[:, -2] - previous_summary[:, -2]
        return self._summary[:, -1].clone()

    def observe(self) -> Any:
        return self.simulator.observe_tensor(self._seat_indices, self.problem.observation)

    def make_info(self) -> dict[str, Any]:
        totals, done = self._initial_summary, self.simulator.done
        if done.any():
            is_done = upload(done.repeat(self.seats_per_env), self.device)
            totals = torch.where(is_done[:, None], self._summary, totals)
        seeds, seats = self._identifiers.clone()
        columns = totals[:, :-2].T.clone(memory_format=torch.contiguous_format)
        info = dict(zip(self.simulator.total_names, columns, strict=True))
        if sampled := self.simulator.get_sampled_settings(self.runner.seat_indices):
            info |= zip(sampled, upload(np.array([*sampled.values()]), self.device), strict=True)
        return {"seed": seeds, "seat": seats, **info, CONSTRAINT_COST: self._costs.clone()}

    def _store_initial_info(self, env_indices: Array) -> None:
        if names := self.runner.get_python_policy_names():
            raise ValueError(f"device='cuda' runs only rule-based rivals, and not {names[0]!r}")
        runner, is_reset = self.runner, np.zeros(len(self.runner.seeds), bool)
        is_reset[env_indices] = True
        mask = upload(is_reset.repeat(self.seats_per_env), self.device)
        seeds = runner.seeds.astype(np.int64).repeat(self.seats_per_env)
        identifiers = np.stack([seeds, runner.seat_indices % self.problem.seats])
        self._identifiers = upload(identifiers, self.device)
        self._seat_indices = upload(runner.seat_indices, self.device)
        self._summary = self.simulator.summarize_tensor(self._seat_indices)
        self._initial_summary = torch.where(mask[:, None], self._summary, self._initial_summary)
        self._costs = torch.where(mask, 0.0, self._costs.double())


class CudaVectorEnv(AutoBidVectorEnv):
    """Has the interface and dtypes of `TensorVectorEnv`, with all tensors on `device`."""

    episode_manager_type = CudaEpisodeManager
    _episodes: CudaEpisodeManager

    def __init__(self, env_id: str, num_envs: int, **arguments: Any) -> None:
        for name, default in ("threads", 1), ("render_mode", None):
            if (value := arguments.get(name, default)) != default:
                raise ValueError(f"device='cuda' does not support {name}={value!r}")
        super().__init__(env_id, num_envs, **arguments)
        self.device = self._episodes.device

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = {name: convert_to_numpy(value) for name, value in (options or {}).items()}
        return super().reset(seed=convert_to_numpy(seed), options=options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = super().step(actions)
        flags = upload(np.stack([terminated, truncated]), self.device)
        return observations, rewards, flags[0], flags[1], info

    def _make_info(self, mask: Array | None = None) -> dict[str, Any]:
        info = self._episodes.make_info()
        masks = torch.ones((len(info), self.num_envs), dtype=torch.bool, device=self.device)
        if mask is not None:
            masks &= upload(mask, self.device)
            info = {name: torch.where(masks[0], column, 0) for name, column in info.items()}
        return info | {f"_{name}": row for name, row in zip(info, masks, strict=True)}

    def _make_final_info(self, done: Array) -> dict[str, Any]:
        masks = upload(np.stack([done, done]), self.device)
        return super()._make_final_info(done) | {"_final_obs": masks[0], "_final_info": masks[1]}

    def _select_final_observations(self, observations: Any, done: Array) -> Any:
        return torch.where(upload(done, self.device)[:, None], observations, 0)
