"""The registries of environments and policies, and the parser of policy specs."""

import copy
import re
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from autobid_env.base import plugins
from autobid_env.base.error_messages import describe_error
from autobid_env.base.policy import FunctionPolicy, Policy
from autobid_env.base.problem import Problem
from autobid_env.base.settings import Settings, make_unknown_name_error, parse_pairs
from autobid_env.base.user_modules import load_attribute


class EnvRegistration(NamedTuple):
    """What an environment id refers to."""

    summary: str
    """The description that `autobid list` prints."""
    problem: type[Problem]
    preset: dict[str, Any]
    """The settings that replace the defaults of `problem`."""


class PolicyConfig(Settings):
    """The settings of a registered policy. The first line of its docstring describes the policy."""

    @abstractmethod
    def build(self) -> Policy:
        """Return a new policy with these settings."""


class FileSpec(NamedTuple):
    """The components of "file.py:Name:key=value". A component that is absent is None."""

    path: str
    attribute: str | None
    settings: str | None


ENVIRONMENTS: dict[str, EnvRegistration] = {}
POLICIES: dict[str, type[PolicyConfig]] = {}
ADAPTERS: list[Callable[[Any, Callable[[], Any]], Policy | None]] = []
"""Each adapter wraps an object as a policy, or returns None for a type that it does not support.

Its second argument is a factory of equivalent objects that share no state with the first.
"""
MODEL_LOADERS: list[Callable[[Path, dict[str, Any]], Policy | None]] = []
"""Each loads a library's model from a path with settings, or returns None for other formats."""


def get_registration(env_id: str) -> EnvRegistration:
    """Return the registration of `env_id`, which may have Gymnasium's prefix "autobid_env:"."""
    if not isinstance(env_id, str):
        raise ValueError(f"an environment is given by its id, such as 'AutoBid-v0', not {env_id!r}")
    name = env_id.removeprefix("autobid_env:")
    if name not in ENVIRONMENTS:
        raise make_unknown_name_error("environment", env_id, ENVIRONMENTS)
    return ENVIRONMENTS[name]


def make_config(env_id: str, /, **settings: Any) -> Problem:
    """Return the validated config of `env_id`, in which `settings` override the preset.

    `device` selects where it is simulated, unless the problem has a setting of that name.
    """
    registration = get_registration(env_id)
    if "device" not in settings or "device" in registration.problem.model_fields:
        return registration.problem(**registration.preset | settings)
    device = str(settings.pop("device"))
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return make_config(env_id, **settings).to_device(device)


def make_policy(spec: Any) -> Policy:
    """Return a policy for a registered name, "file.py:Name", a model, its path or a function.

    A name, a class and a path may be followed by settings, as in "constant:ratio=1.2".
    """
    if isinstance(spec, str | Path):
        policy = _make_policy_from_text(str(spec))
        policy.name = str(spec)
    else:
        policy = _make_policy_from_object(spec, {})
        policy.name = policy.name or type(policy).__name__
    return policy


def parse_file_spec(text: str) -> FileSpec | None:
    """Parse "file.py:Name:key=value", or return None if `text` does not name a Python file."""
    match = re.fullmatch(r"(.+?\.py)(?::(\w*))?(?::(.*))?", text)
    if not match or split_settings(match[1])[1]:  # in the second case, the file is a setting
        return None
    return FileSpec(*match.groups())


def split_settings(text: str) -> tuple[str, str]:
    """Split "path:key=value,..." into the path and the settings, which may be empty."""
    match = re.fullmatch(r"(.+?):(\s*\w+\s*=.*)", text)
    return (match[1], match[2]) if match else (text, "")


def _make_policy_from_text(text: str) -> Policy:
    if file_spec := parse_file_spec(text):
        attribute = load_attribute(Path(file_spec.path), file_spec.attribute)
        return _make_policy_from_object(attribute, _parse_settings(file_spec.settings))
    name, _, settings = text.partition(":")
    agents = plugins.get_entry_points(plugins.AGENTS)
    if name in POLICIES:
        return POLICIES[name](**_parse_settings(settings)).build()
    if name in agents:
        if Path(name, "checkpoint.json").exists():
            raise ValueError(
                f"{name!r} is both a shipped agent and a checkpoint here. Write ./{name} for the "
                "checkpoint, or rename its directory"
            )
        return _load_policy(plugins.get_pretrained_directory(name), _parse_settings(settings))
    stem, settings = split_settings(text)
    candidates = [(text, ""), (stem, settings)]
    if not Path(stem).suffix or "=" in text:
        candidates.append((f"{stem}.zip", settings))  # SB3 appends the suffix when it saves
    for candidate, candidate_settings in candidates:
        if (path := Path(candidate).expanduser()).exists():
            return _load_policy(path, _parse_settings(candidate_settings))
    if Path(stem).suffix and (settings or "=" not in text):
        raise ValueError(f"no such policy file: {stem}")
    raise make_unknown_name_error("policy", name, [*POLICIES, *agents])


def _load_policy(path: Path, settings: dict[str, Any]) -> Policy:
    """Load `path` with the first loader that recognizes its format."""
    for load_model in MODEL_LOADERS:
        if policy := load_model(path, settings):
            return policy
    for entry_point in plugins.get_entry_points(plugins.LOADERS).values():
        if policy := entry_point.load()(path, settings):
            return policy
    return _make_policy_from_object(path, settings)


def _make_policy_from_object(source: Any, settings: dict[str, Any]) -> Policy:
    if isinstance(source, type):
        factory = partial(source, **settings)
        try:
            instance = factory()
        except Exception as error:
            cause = describe_error(error)
            raise ValueError(f"cannot create {source.__name__}: {cause}") from error
    elif settings:
        raise ValueError(f"only a class takes settings, and {source!r} is not a class")
    else:
        instance, factory = source, partial(copy.deepcopy, source)
    if isinstance(instance, Policy):
        return instance.clone()
    for adapt in ADAPTERS:
        if policy := adapt(instance, factory):
            return policy
    if callable(instance):
        return FunctionPolicy(instance)
    raise ValueError(
        f"{instance} is not a policy: give a listed name, file.py:Name, a function, "
        "a Policy, an agent's or RLlib's checkpoint, or an SB3 model or its zip"
    )


def _parse_settings(text: str | None) -> dict[str, Any]:
    return parse_pairs(text.split(",") if text else [])
