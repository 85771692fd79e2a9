"""The results of an evaluation or a tournament."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from autobid_env.base.metrics import Caveat
from autobid_env.base.problem import Problem
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.base.types import Columns
from autobid_env.evaluation.gaps import Gap, GroupResult, weight_by_seat_count
from autobid_env.evaluation.report.export import format_text, save_table
from autobid_env.evaluation.report.records import format_json
from autobid_env.evaluation.report.tables import format_caption, format_settings, make_text_tables
from autobid_env.evaluation.statistics import (
    Estimate,
    estimate_means,
    estimate_ratios,
    widen_estimate,
)
from autobid_env.utils.types import Array


@dataclass
class Row:
    """The results of one policy, at one sweep value."""

    policy: str
    """The policy's name."""
    means: dict[str, float]
    """The mean of each total and the value of each ratio metric."""
    intervals: dict[str, tuple[float, float]]
    """The 95% interval of each entry of `means`."""
    totals: Columns = field(repr=False)
    """Each total in each episode. In a tournament, it is the mean over the policy's seats."""
    seats: Array = field(repr=False)
    """The policy's seats, with shape (episodes, seats per policy), padded with -1."""
    course: Array = field(repr=False)
    """The plots' time series: (panels, line or reference, numerator or denominator, steps)."""
    swept: dict[str, Any] = field(default_factory=dict)
    """The swept settings and their values. It is empty if there is no sweep."""
    of_oracle: float | None = None
    """The mean objective as a fraction of the oracle's, if the oracle was computed."""
    of_oracle_interval: tuple[float, float] | None = None
    """The 95% interval of `of_oracle`."""
    beats: dict[str, float] = field(default_factory=dict)
    """In a tournament, the probability of beating each other policy in the same seat."""
    missed_target: bool | None = None
    """Whether it misses the problem's metric target, such as an ad share, if there is one."""
    protocol: str = ""
    """The protocol of this row's config, which a sweep can change."""
    notes: tuple[str, ...] = ()
    """The notes of this row's config."""
    gap: Gap | None = None
    """The paired gap to the best policy at the same sweep value, as (best_policy, estimate)."""
    groups: dict[str, GroupResult] = field(default_factory=dict, repr=False)
    """The results by group, such as by campaign, as (episode_count, objective, gap)."""
    caveat: Caveat | None = None
    """Why the results deserve less trust than their intervals suggest. It can rule out a `gap`."""
    replicate_scores: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    """The objective under redraws of the environment's model, with shape (replicates, episodes)."""

    @property
    def label(self) -> str:
        """The policy's name and the sweep values, which is the row's key in a `Table`."""
        return ", ".join([self.policy, *(f"{key}={value}" for key, value in self.swept.items())])

    def estimate(self, name: str) -> Estimate:
        """Return the mean and interval of `name`, which is a key of `means` or "of_oracle"."""
        if name == "of_oracle":
            interval = self.of_oracle_interval or (None, None)
            return Estimate(*np.array([self.of_oracle, *interval], float))
        return Estimate(self.means[name], *self.intervals[name])

    def compare_with_oracle(self, own: Array, oracle: Array) -> None:
        """Set `of_oracle` from the policy's and the oracle's objective in each episode."""
        ((self.of_oracle, low, high),) = estimate_ratios(own[None], oracle[None])
        self.of_oracle_interval = low, high


@dataclass(repr=False)
class Table:
    """A sequence of rows, indexed by position or by label. `print` shows it as text tables."""

    rows: list[Row]
    """One row for each policy, repeated for each sweep value."""
    env: str
    """The environment id."""
    config: Problem
    """The environment's config, at the first sweep value."""
    settings: Mapping[str, Any]
    """The settings that the caller passed, with the values that were used."""
    purpose: str
    """The seed split, such as "evaluation" or "validation"."""
    seed: int
    """The seed that selected the list of episodes."""
    seeds: Array
    """The seed of each episode, as `reset` takes it."""
    command: str
    """The call or command line that reproduces the results."""
    market: dict[str, Estimate] = field(default_factory=dict)
    """In a tournament, the mean of each market-wide metric per episode."""
    input_files: list[Path] = field(default_factory=list)
    """The files that the run read, which `save` refuses to overwrite."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, key: int | str) -> Row:
        if not isinstance(key, str):
            return self.rows[key]
        rows_by_label = {row.label: row for row in self.rows}
        if key not in rows_by_label:
            raise KeyError(str(make_unknown_name_error("row", key, rows_by_label)))
        return rows_by_label[key]

    def __repr__(self) -> str:
        return format_text(format_caption(self), make_text_tables(self))

    @property
    def version(self) -> str:
        """The installed version of autobid-env."""
        return version("autobid-env")

    @property
    def protocol(self) -> str:
        """The names of the rows' distinct protocols, joined by "and"."""
        return " and ".join(dict.fromkeys(row.protocol for row in self.rows))

    @property
    def given(self) -> str:
        """`settings`, formatted as text."""
        return format_settings(self.settings)

    def difference(self, first: int | str, second: int | str) -> Estimate:
        """Return the objective of `first` minus that of `second`, with the paired interval."""
        first_scores, second_scores = (
            weight_by_seat_count(row.totals[self.config.objective], row.seats)
            for row in (self[first], self[second])
        )
        estimate = estimate_means((first_scores - second_scores)[None])[0]
        replicate_scores = self[first].replicate_scores, self[second].replicate_scores
        if all(scores.size for scores in replicate_scores):
            return widen_estimate(estimate, np.subtract(*replicate_scores).mean(axis=1))
        return estimate

    def to_json(self) -> str:
        """Return a JSON list with one object per row. Missing values are null."""
        return format_json(self)

    def save(self, path: str | Path) -> None:
        """Write a report (.html), or the tables as .csv, .md, .tex or .json."""
        save_table(self, Path(path))
