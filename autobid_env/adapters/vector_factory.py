"""The entry point of `gym.make_vec`, which selects the vector environment for a device."""

from typing import Any

from gymnasium.vector import VectorEnv

from autobid_env.adapters.vector import AutoBidVectorEnv
from autobid_env.base.registry import get_registration
from autobid_env.utils.imports import import_optional


def make_vector_env(env_id: str, num_envs: int = 1, **arguments: Any) -> VectorEnv[Any, Any, Any]:
    """Return an environment of NumPy arrays, or of torch tensors if `device` is in `arguments`.

    If the problem has a setting named `device`, the argument is that setting.
    """
    is_setting = "device" in get_registration(env_id).problem.model_fields
    if is_setting or (requested_device := arguments.pop("device", None)) is None:
        return AutoBidVectorEnv(env_id, num_envs, **arguments)
    device = _parse_device(requested_device)
    if device.type == "cuda":
        from autobid_env.adapters.cuda_vector import CudaVectorEnv

        return CudaVectorEnv(env_id, num_envs, device=str(device), **arguments)
    from autobid_env.adapters.tensor_vector import TensorVectorEnv

    return TensorVectorEnv(env_id, num_envs, **arguments)


def _parse_device(requested_device: Any) -> Any:
    """Return `requested_device` as a `torch.device` of type "cpu" or "cuda"."""
    torch = import_optional("torch", extra="agents")
    message = f"device must be 'cpu', 'cuda' or 'cuda:N', not {requested_device!r}"
    try:
        device = torch.device(requested_device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(message) from error
    if device.type not in ("cpu", "cuda"):
        raise ValueError(message)
    return device
