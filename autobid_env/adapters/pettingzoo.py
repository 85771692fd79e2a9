"""`parallel_env`. Importing this module does not import PettingZoo."""

import logging
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from autobid_env.adapters.episodes import EpisodeManager
from autobid_env.base.problem import Problem
from autobid_env.base.registry import get_registration, make_config
from autobid_env.utils.imports import import_optional

type Controlled = Sequence[int] | Literal["all"]


def parallel_env(
    id: str = "AutoBid-v0",
    *,
    controlled: Controlled | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> Any:
    """Return one market under PettingZoo's parallel API, with agents "seat_0", "seat_1" and so on.

    `controlled` lists the seats that are agents, and `rivals` play the others. The default is
    all seats, or the one that the `seat` setting names. Other keywords are settings.
    """
    import_optional("pettingzoo", extra="pettingzoo")
    from autobid_env.adapters.pettingzoo_env import AutoBidParallelEnv

    if default_seat_count := get_registration(id).problem.arena_seats:
        settings.setdefault("seats", default_seat_count)
    problem = make_config(id, **settings)
    if controlled is None and problem.seat is not None:
        seats = [problem.seat]
    else:
        seats = parse_controlled_seats(problem, "all" if controlled is None else controlled)
    return AutoBidParallelEnv(id, EpisodeManager(problem, 1, 1, render_mode, seats), seats)


def parse_controlled_seats(problem: Problem, controlled: Controlled) -> list[int]:
    problem.check_memory(1)
    if problem.seat is not None:
        raise ValueError("give either seat or controlled, not both")
    is_all = isinstance(controlled, str) and controlled == "all"
    seats = list(range(problem.seats)) if is_all else np.ravel(controlled).tolist()
    is_valid = all(
        isinstance(seat, Integral) and not isinstance(seat, bool) and 0 <= int(seat) < problem.seats
        for seat in seats
    )
    if not (seats and is_valid and len(set(seats)) == len(seats)):
        raise ValueError(
            f"controlled must be 'all' or distinct seats from 0 to {problem.seats - 1}, "
            f"not {controlled!r}"
        )
    if len(seats) == problem.seats and problem.rivals is not None:
        logging.getLogger(__name__).warning("All seats are controlled, so no rivals play.")
    return seats
