"""What the formatters read from `results.Table` and `results.Row`, whose methods call them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from autobid_env.base.metrics import Caveat
from autobid_env.base.problem import Problem
from autobid_env.base.types import Columns
from autobid_env.evaluation.gaps import Gap, GroupResult
from autobid_env.evaluation.statistics import Estimate
from autobid_env.utils.types import Array


class RowData(Protocol):
    policy: str
    means: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    totals: Columns
    seats: Array
    course: Array
    swept: dict[str, Any]
    of_oracle: float | None
    of_oracle_interval: tuple[float, float] | None
    beats: dict[str, float]
    missed_target: bool | None
    protocol: str
    notes: tuple[str, ...]
    gap: Gap | None
    caveat: Caveat | None
    groups: dict[str, GroupResult]

    @property
    def label(self) -> str: ...

    def estimate(self, name: str) -> Estimate: ...


class RunData(Protocol):
    env: str
    config: Problem
    settings: Mapping[str, Any]
    purpose: str
    seed: int
    seeds: Array


class TableData(RunData, Protocol):
    command: str
    market: dict[str, Estimate]
    input_files: list[Path]

    def __iter__(self) -> Iterator[RowData]: ...

    def __getitem__(self, key: int) -> RowData: ...

    @property
    def version(self) -> str: ...

    @property
    def protocol(self) -> str: ...

    @property
    def given(self) -> str: ...
