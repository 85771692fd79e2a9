"""Validate and record the arguments that evaluation, tournaments and collection share."""

import logging
from collections.abc import Mapping
from typing import Any

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import make_config, make_policy
from autobid_env.base.settings import check_count, to_jsonable

MAX_EPISODES = 1_000_000


def make_evaluation_config(env: str, settings: Mapping[str, Any]) -> tuple[Problem, dict[str, Any]]:
    """Return the config to evaluate on, and the new value of each of `settings` it overrides."""
    requested_config = make_config(env, **settings)
    config = requested_config.for_evaluation()
    requested_values = dict(requested_config)
    # `model_copy` is shallow, so identity finds the replaced values without comparing arrays.
    overrides = {
        name: value
        for name, value in config
        if name in settings and value is not requested_values[name]
    }
    return config, overrides


def check_all_seats_available(config: Problem, subject: str) -> None:
    """Raise ValueError if `config` assigns seats, since `subject` assigns all of them itself."""
    if config.rivals is not None or config.seat is not None:
        raise ValueError(
            f"{subject} fills every seat, so it takes no rivals or seat, but "
            f"rivals={config.rivals!r} and seat={config.seat}"
        )


def make_named_policies(specs: Any) -> list[Policy]:
    """Return policies with distinct names, from a spec, a list or a mapping of names to specs."""
    if not isinstance(specs, Mapping | list | tuple):
        specs = [specs]
    if not specs:
        raise ValueError(f"at least one policy is required, but the argument is {specs!r}")
    if isinstance(specs, Mapping):
        policies, names = list(map(make_policy, specs.values())), list(map(str, specs))
    else:
        policies = list(map(make_policy, specs))
        names = [policy.name for policy in policies]
    for index, (policy, name) in enumerate(zip(policies, names, strict=True)):
        duplicate_count = names[:index].count(name)
        policy.name = f"{name} ({duplicate_count + 1})" if duplicate_count else name
    return policies


def resolve_episode_count(
    config: Problem, episodes: int | None, episode_limit: int | None = None, extra_bytes: int = 0
) -> int:
    """Return the number of episodes to run, and check that one job fits in memory.

    `episode_limit` is the number of distinct episodes. It caps the count, because a repeated
    episode would make the intervals too narrow. `extra_bytes` is memory beyond the simulator's.
    """
    default_count = episode_limit or config.default_episodes
    count = check_count("episodes", default_count if episodes is None else episodes)
    if episode_limit and count > episode_limit:
        logging.getLogger(__name__).warning(
            "episodes=%d exceeds the number of distinct episodes. Running %d.", count, episode_limit
        )
        count = episode_limit
    if count > MAX_EPISODES:
        raise ValueError(f"episodes must be at most {MAX_EPISODES:,}, not {count:,}")
    job_size = min(count, config.episodes_per_job)
    config.check_memory(job_size, -(-extra_bytes // job_size))
    return count


def format_call(function_name: str, policies: Any, env: str, keywords: Mapping[str, Any]) -> str:
    """Return the source text of the call that reproduces a result."""
    names = to_jsonable(policies if isinstance(policies, Mapping | list | tuple) else [policies])
    arguments = "".join(
        f", {name}={value!r}" for name, value in keywords.items() if value is not None
    )
    return f"autobid_env.{function_name}({names!r}, {env!r}{arguments})"
