"""Find the files that a call reads, and refuse to overwrite any of them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from autobid_env.base.policy import Policy
from autobid_env.base.registry import parse_file_spec, split_settings
from autobid_env.base.settings import Settings, parse_value
from autobid_env.base.source_files import find_source_files
from autobid_env.io.files import expand_paths

_CHECKPOINT_MARKERS = "checkpoint.json", "rllib_checkpoint.json", "metadata.json"
_CHECKPOINT_PATTERNS = *_CHECKPOINT_MARKERS, "*.safetensors", "*.pkl", "*.msgpack"


def find_input_files(*arguments: Any) -> list[Path]:
    """Return the resolved files that paths, globs, policies and settings name, at any depth."""
    return list(dict.fromkeys(path.resolve() for path in _iter_paths(arguments)))


def check_no_overwrite(outputs: Iterable[str | Path], *inputs: Any) -> None:
    """Raise ValueError if an output is one of `find_input_files(*inputs)`, under any name."""
    resolved = {output: Path(output).expanduser().resolve() for output in outputs}
    existing = {output: path for output, path in resolved.items() if path.is_file()}
    for input_path in find_input_files(*inputs) if existing else ():
        for output, path in existing.items():
            if path.samefile(input_path):
                raise ValueError(
                    f"cannot write {output}: it would overwrite the input file {input_path}"
                )


def _iter_paths(value: Any) -> Iterator[Path]:
    if value is None or isinstance(value, int | float):  # the commonest, so they are tested first
        return
    if isinstance(value, str | os.PathLike):
        yield from _iter_text_paths(os.fspath(value))
    elif isinstance(value, Policy):
        attributes = vars(value).values()  # `name` is the text that it was loaded from
        yield from _iter_paths([item for item in attributes if isinstance(item, str | os.PathLike)])
    elif isinstance(value, Mapping | Settings):
        yield from _iter_paths(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_paths(item)


def _iter_text_paths(text: str) -> Iterator[Path]:
    """Interpret `text` as a path, a glob and a policy specification."""
    yield from _match_files(text)
    if file_spec := parse_file_spec(text):
        yield from find_source_files(Path(file_spec.path))
    stem, settings = split_settings(text)
    if settings:
        yield from _match_files(stem)
        for pair in settings.split(","):
            value = parse_value(pair.partition("=")[2])
            value = str(value) if isinstance(value, int | float) else value  # a file may be "1000"
            yield from _iter_paths(value)
            if isinstance(value, str) and os.path.isdir(directory := os.path.expanduser(value)):
                yield from filter(Path.is_file, Path(directory).iterdir())


def _match_files(pattern: str) -> Iterator[Path]:
    for candidate in (pattern, f"{pattern}.zip"):  # SB3 appends the suffix
        with suppress(ValueError):  # no match
            yield from expand_paths([candidate])
    directory = Path(os.path.expanduser(pattern))
    if pattern and any(os.path.isfile(directory / name) for name in _CHECKPOINT_MARKERS):
        for file_pattern in _CHECKPOINT_PATTERNS:
            yield from directory.rglob(file_pattern)
