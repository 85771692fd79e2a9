"""Save and load checkpoints: directories of JSON and safetensors, with no executable content.

Tensors are written to new files, and the manifest that names them is replaced last. A process that
is killed at any moment therefore leaves a complete checkpoint: the new one or the previous one.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from autobid_agents.checkpoints.manifest import (
    MANIFEST_NAME,
    CheckpointManifest,
    TensorFile,
    list_checkpoint_files,
    read_manifest,
    read_tensor_file,
)
from autobid_agents.checkpoints.migration import migrate_manifest, migrate_weights
from autobid_agents.devices import resolve_device
from autobid_agents.naming import find, find_stored_method
from autobid_env.base.policy import Policy
from autobid_env.io.files import atomic_write


def save_checkpoint(
    directory: Path, manifest: CheckpointManifest, tensors: Mapping[str, Mapping[str, Tensor]]
) -> None:
    """Write one file per entry of `tensors`, then the manifest, and delete superseded files."""
    files = {kind: _write_tensors(directory, kind, state) for kind, state in tensors.items()}
    with atomic_write(directory / MANIFEST_NAME) as temporary_path:
        text = manifest.model_copy(update={"files": files}).model_dump_json(indent=1)
        temporary_path.write_text(text + "\n", encoding="utf-8")
    current_names = {MANIFEST_NAME, *(file.name for file in files.values())}
    for path in list_checkpoint_files(directory):
        if path.name not in current_names:
            path.unlink()


def read_tensors(directory: Path, manifest: CheckpointManifest, kind: str) -> dict[str, Tensor]:
    """Return the tensors of `kind`, which is "weights" or "moments"."""
    return safetensors.torch.load(read_tensor_file(directory, manifest, kind))


def load(
    directory: str | Path, /, method: Any = None, device: str = "cpu", **settings: Any
) -> Policy:
    """Load the agent of a checkpoint.

    Args:
        directory: The checkpoint directory.
        method: The class or "file.py:Name" of a user-defined method. It is needed unless this user
            trained the checkpoint from "file.py:Name".
        device: The torch device for inference.
        settings: New values of the method's `adjustable` hyperparameters.
    """
    directory = Path(directory).expanduser()
    manifest = read_manifest(directory)
    method_class = find(method) if method else find_stored_method(manifest.method, directory)
    manifest = migrate_manifest(manifest, method_class)
    config = method_class(**manifest.settings).adjusted(**manifest.chosen | settings)
    spec, class_name = manifest.spec, method_class.__name__

    sizes = {name: len(normalizer.mean) for name, normalizer in spec.normalizers.items()}
    if (
        sizes.keys() != set(method_class.normalised)
        or sizes.get("observation", spec.observation_size) != spec.observation_size
    ):
        raise ValueError(f"{directory} is damaged: its normalizers do not fit {class_name}")

    with torch.random.fork_rng([]):  # weight initialization must not advance the caller's RNG
        network = config.network(spec)
    weights = migrate_weights(read_tensors(directory, manifest, "weights"), network.state_dict())
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise ValueError(f"the weights in {directory} do not fit {class_name}: {cause}") from None
    policy = config.agent(network.to(resolve_device(device)).eval(), spec)
    policy.pricing_rules = manifest.pricing_rules
    return policy


def _write_tensors(directory: Path, kind: str, tensors: Mapping[str, Tensor]) -> TensorFile:
    # The tensors are cloned because safetensors rejects those that share memory.
    content = safetensors.torch.save(
        {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    )
    digest = hashlib.sha256(content).hexdigest()
    file = TensorFile(name=f"{kind}-{digest[:8]}.safetensors", sha256=digest)
    with atomic_write(directory / file.name) as temporary_path:
        temporary_path.write_bytes(content)
    return file
