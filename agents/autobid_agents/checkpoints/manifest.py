"""Read a checkpoint's manifest, and its tensor files as bytes, without importing torch."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints, ValidationError

from autobid_agents.spec import DataSpec
from autobid_env.base.migrations import check_format_version

MANIFEST_NAME = "checkpoint.json"
FORMAT_VERSION = 2

_CHECKPOINT_FILE_PATTERN = re.compile(
    rf"\.?((weights|moments)-[0-9a-f]{{8}}\.safetensors|{MANIFEST_NAME})(\.\w+\.partial)?"
)
"""Matches the files of a checkpoint, and the temporary files that an interrupted save leaves."""


class TensorFile(BaseModel):
    """The name and checksum of a safetensors file in the checkpoint directory."""

    name: Annotated[str, StringConstraints(pattern=r"^[\w-]+\.safetensors$")]
    sha256: str


class CheckpointManifest(BaseModel):
    """The contents of `checkpoint.json`."""

    format: int
    """The version of the checkpoint format."""
    version: str
    """The release of autobid-env that started the run."""
    method: str
    """A listed name, "file.py:Name", or "class Name" for a class passed from Python."""
    settings: dict[str, Any]
    """The hyperparameters of training."""
    chosen: dict[str, Any]
    """The values of adjustable hyperparameters that validation selected."""
    spec: DataSpec
    seed: int
    step: int
    """The number of completed updates."""
    data: dict[str, Any]
    """The origin and digest of the data, the validation setup and the hashes of a user's code."""
    command: str
    """The command or Python call that started the run."""
    seconds: float
    """The wall-clock time of training so far."""
    validation: dict[str, Any] | None
    """The environment, episode count and mean objective of the final validation."""
    files: dict[str, TensorFile]
    """The "weights", and until training has finished the optimizer's "moments"."""

    @property
    def is_finished(self) -> bool:
        """Whether training and the final validation are complete."""
        return bool(self.files) and "moments" not in self.files

    @property
    def pricing_rules(self) -> tuple[str, ...]:
        """The pricing rules of training, or else the one in the stored environment's settings."""
        match self.data:
            case {"pricing_rules": [_, *_] as rules}:
                return tuple(map(str, rules))
            case {"env_spec": [_, {"pricing": str(rule)}]}:
                return (rule,)
        return ()


def read_manifest(directory: Path) -> CheckpointManifest:
    """Read and validate the manifest. `migrate_manifest` then renames its hyperparameters."""
    path = directory / MANIFEST_NAME
    if not path.is_file():
        raise ValueError(f"{directory} is not a checkpoint: it has no {MANIFEST_NAME}")
    with _wrap_parse_errors(path):
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    check_format_version(path, version, FORMAT_VERSION)
    with _wrap_parse_errors(path):
        if version == 1:
            _rename_format_1_keys(content)
        return CheckpointManifest.model_validate(content)


def read_tensor_file(directory: Path, manifest: CheckpointManifest, kind: str) -> bytes:
    """Return the verified contents of the file of `kind`, which is "weights" or "moments"."""
    if kind not in manifest.files or not (path := directory / manifest.files[kind].name).is_file():
        raise ValueError(f"{directory} is damaged: its {kind} file is missing")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest.files[kind].sha256:
        raise ValueError(
            f"{path} is damaged or truncated: its checksum differs from the manifest's"
        )
    return content


def list_checkpoint_files(directory: Path) -> list[Path]:
    """Return the existing files that saving a checkpoint in `directory` may replace or delete."""
    return [path for path in directory.glob("*") if _CHECKPOINT_FILE_PATTERN.fullmatch(path.name)]


def _rename_format_1_keys(content: dict[str, Any]) -> None:
    """Rename, in place, the keys of format 1 that do not depend on the method."""
    spec, data = content["spec"], content["data"]
    spec["normalizers"] = spec.pop("scales")
    for normalizer in spec["normalizers"].values():
        normalizer["std"] = normalizer.pop("deviation")
    if "last_cpa_multiplier" in spec["features"]:  # format 1's only sign of ratio constraints
        spec["log_action_size"] = 1
    if "home" in data:
        data["env_spec"] = data.pop("home")


@contextmanager
def _wrap_parse_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        raise ValueError(f"{path} is damaged, at {location}: {detail['msg']}") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from None
