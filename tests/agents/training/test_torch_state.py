"""Training sets torch's global state, and restores the caller's."""

from unittest.mock import Mock

import pytest
import torch

from autobid_agents.training.torch_state import (
    allow_tf32,
    seed_generators,
    use_deterministic_kernels,
)
from tests.helpers.cuda import CPU_AND_CUDA


@pytest.mark.parametrize("device", CPU_AND_CUDA)
def test_seeding_matches_manual_seed_and_restores_the_generator(device):
    torch.manual_seed(7)
    seeded_draws = torch.rand(3, device=device)
    torch.manual_seed(1)
    caller_draws = torch.rand(3, device=device)
    torch.manual_seed(1)
    with seed_generators(7, seeded_draws.device):
        assert torch.equal(torch.rand(3, device=device), seeded_draws)
    assert torch.equal(torch.rand(3, device=device), caller_draws)


def test_seeding_the_cpu_does_not_reseed_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seed_gpus := Mock())
    with seed_generators(7, torch.device("cpu")):
        assert torch.initial_seed() == 7
    seed_gpus.assert_not_called()


def test_kernel_options_are_restored_after_an_error():
    def get_options():
        return (
            torch.backends.cuda.matmul.allow_tf32,
            torch.are_deterministic_algorithms_enabled(),
            torch.utils.deterministic.fill_uninitialized_memory,
        )

    def raise_options():
        with allow_tf32(), use_deterministic_kernels():
            raise ValueError(get_options())

    with pytest.raises(ValueError, match="True, True, False"):
        raise_options()
    assert get_options() == (False, False, True)
    assert torch.get_float32_matmul_precision() == "highest"
