"""The optimization loop that all methods share."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from autobid_agents.checkpoints.migration import is_built_in, migrate_weights
from autobid_agents.dataset import Batch, Dataset
from autobid_agents.method import UPDATES_PER_ROUND, Method
from autobid_agents.spec import DataSpec
from autobid_agents.training.cuda_graph import UpdateGraph
from autobid_agents.training.torch_state import (
    allow_tf32,
    seed_generators,
    use_deterministic_kernels,
)


class Trainer:
    """Owns a method's network and optimizer.

    Each round is seeded from (`seed`, `step`), so a checkpoint needs no RNG state.
    """

    def __init__(self, method: Method, spec: DataSpec, data: Dataset, seed: int) -> None:
        self.method, self.spec, self.data, self.seed = method, spec, data, seed
        self.step, device = 0, data.device
        with self._configure_torch(0):
            self.network = method.network(spec).to(device)
        self._parameters = [p for p in self.network.parameters() if p.requires_grad]
        self._optimizer = torch.optim.AdamW(
            self._parameters, weight_decay=method.weight_decay, fused=device.type in ("cpu", "cuda")
        )
        if device.type == "cuda":  # a graph would keep the value that a float had at its capture
            self._optimizer.param_groups[0]["lr"] = torch.zeros((), device=device)
        self.graph = self._make_graph()
        self._compute_losses = torch.compile(method.losses) if method.compile else method.losses
        self._use_bfloat16 = (
            method.mixed_precision
            and device.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )

    def run_round(self) -> dict[str, float]:
        """Run up to `UPDATES_PER_ROUND` updates, and return the mean of each loss."""
        update_count = min(UPDATES_PER_ROUND, self.method.steps - self.step)
        with self._configure_torch(1 + self.step):
            self.method.before_round(self.network.eval(), self.data, self.spec, self.step)
            self.network.train()
            logs = []
            for _ in range(update_count):
                self.method.before_update(self.network, self.data, self.spec, self.step)
                logs.append(self.update())
        self.network.eval()
        means = {name: torch.stack([log[name] for log in logs]).mean().item() for name in logs[0]}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise ValueError(
                    f"training diverged by step {self.step:,}: {name} is {mean}. "
                    f"Lower learning_rate, which is {self.method.learning_rate:g}"
                )
        return means

    def update(self) -> dict[str, Tensor]:
        """Take one gradient step, and return its detached losses."""
        options, learning_rate = self._optimizer.param_groups[0], self._compute_learning_rate()
        if isinstance(options["lr"], Tensor):
            options["lr"].fill_(learning_rate)
        else:
            options["lr"] = learning_rate
        if self.graph is None:
            losses = self._sample_and_update({})
        elif self.data.is_static:
            losses = self.graph.run_update(self._sample_and_update, {})
        else:
            batch = self.method.sample(self.data, self.spec)
            losses = self.graph.run_update(self._update_on_batch, batch)
        self.step += 1
        return losses

    def get_training_state(self) -> dict[str, Tensor]:
        """Return the optimizer state by parameter index, and the replay buffer's contents."""
        states = [*self._optimizer.state_dict()["state"].items(), ("data", self.data.state_dict())]
        return {
            f"{index}.{name}": tensor for index, state in states for name, tensor in state.items()
        }

    def restore_state(
        self, step: int, weights: dict[str, Tensor], training_state: dict[str, Tensor]
    ) -> None:
        """Continue from `step`, with saved `weights` and the output of `get_training_state`."""
        states: dict[int | str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in training_state.items():
            index, name = key.split(".")
            states[int(index) if index.isdigit() else index][name] = tensor
        self.data.load_state_dict(states.pop("data", {}))
        self.step = step
        self.network.load_state_dict(migrate_weights(weights, self.network.state_dict()))
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})
        self.graph = self._make_graph()  # loading replaces the tensors that a graph would update

    def _compute_learning_rate(self) -> float:
        """Apply a linear warm-up over the first 1/40 of training, and the method's schedule."""
        method = self.method
        warmup = min(1.0, (self.step + 1) / math.ceil(method.steps / 40))
        cosine = (1 + math.cos(math.pi * self.step / method.steps)) / 2
        return method.learning_rate * warmup * (cosine if method.schedule == "cosine" else 1.0)

    def _sample_and_update(self, _: Batch) -> dict[str, Tensor]:
        return self._update_on_batch(self.method.sample(self.data, self.spec))

    def _update_on_batch(self, batch: Batch) -> dict[str, Tensor]:
        method = self.method
        with torch.autocast("cuda", torch.bfloat16, enabled=self._use_bfloat16):
            losses = self._compute_losses(self.network, batch, self.spec)
        for parameter in self._parameters:
            parameter.grad = None
        losses["loss"].backward()  # type: ignore[no-untyped-call]
        if method.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters, method.max_grad_norm)
        if self.graph is not None:
            # The fused kernel ignores this flag, but `step` requires it in a capture and warns of
            # it outside one.
            self._optimizer.param_groups[0]["capturable"] = torch.cuda.is_current_stream_capturing()
        self._optimizer.step()
        method.after_update(self.network)
        return {name: loss.detach() for name, loss in losses.items()}

    def _make_graph(self) -> UpdateGraph | None:
        device = self.data.device
        if device.type != "cuda" or not self._is_enabled(self.method.cuda_graph):
            return None
        return UpdateGraph(device)

    def _is_enabled(self, cuda_option: bool | None) -> bool:
        """Resolve None to False for a user's class, even if it extends a built-in method."""
        return is_built_in(type(self.method)) if cuda_option is None else cuda_option

    @contextmanager
    def _configure_torch(self, counter: int) -> Iterator[None]:
        """Seed torch from (seed, `counter`), and on CUDA select the device and its kernels."""
        device = self.data.device
        seed = int(np.random.SeedSequence([self.seed, counter]).generate_state(1)[0])
        with seed_generators(seed, device), ExitStack() as stack:
            if device.type == "cuda":
                stack.enter_context(torch.cuda.device(device))
                stack.enter_context(allow_tf32())
                if self._is_enabled(self.method.cuda_deterministic):
                    stack.enter_context(use_deterministic_kernels())
            yield
