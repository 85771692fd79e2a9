"""The result of `estimate_payoffs`, as text and as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from autobid_env.base.problem import Problem
from autobid_env.base.settings import to_jsonable
from autobid_env.evaluation.equilibrium import Exploitability
from autobid_env.evaluation.report.export import format_text
from autobid_env.evaluation.report.tables import (
    TextTable,
    format_estimate,
    format_interval,
    format_run_summary,
)
from autobid_env.evaluation.statistics import Estimate
from autobid_env.utils.types import Array


@dataclass(repr=False)
class PayoffTable:
    """A payoff matrix, its equilibrium and exploitabilities. `print` shows them as text tables."""

    payoffs: dict[str, dict[str, Estimate]]
    """`payoffs[policy][population]` is the objective of one seat, as (mean, low, high)."""
    exploitability: dict[str, Exploitability]
    """For each population, the most that one seat gains by switching, as (best_deviation, gain)."""
    equilibrium: dict[str, float]
    """Each policy's weight in a symmetric Nash equilibrium of the matrix of mean payoffs."""
    equilibrium_exploitability: Exploitability
    """The exploitability of a market whose seats are divided by the weights of `equilibrium`."""
    scores: Array
    """The objective in each episode, with shape (policies, populations, episodes)."""
    env: str
    """The environment id."""
    config: Problem
    """The environment's config."""
    settings: Mapping[str, Any]
    """The settings that the caller passed, with the values that were used."""
    purpose: str
    """The seed split, such as "evaluation" or "validation"."""
    seed: int
    """The seed that selected the list of episodes."""
    seeds: Array
    """The seed of each episode, as `reset` takes it."""

    def __repr__(self) -> str:
        metric = self.config.metrics[self.config.objective]
        payoff_rows = [
            [name, *(format_estimate(estimate, metric.style) for estimate in row.values())]
            for name, row in self.payoffs.items()
        ]
        weight_rows = [[name, f"{weight:.1%}"] for name, weight in self.equilibrium.items()]
        populations = [
            *self.exploitability.items(),
            ("(equilibrium)", self.equilibrium_exploitability),
        ]
        gain_rows = [
            [name, deviation, f"{gain.mean:{metric.style}}", format_interval(gain, metric.style)]
            for name, (deviation, gain) in populations
        ]
        text_tables = [
            TextTable(
                f"One seat's {metric.label}, when all other seats use the column's policy",
                ["policy", *self.payoffs],
                payoff_rows,
            ),
            TextTable("Empirical equilibrium", ["policy", "weight"], weight_rows),
            TextTable(
                "Exploitability: one seat's gain from switching to the best listed policy",
                ["population", "best deviation", "gain", "95% interval"],
                gain_rows,
            ),
        ]
        caption = format_run_summary(self, self.config.protocol_name, self.config.notes)
        return format_text(caption, text_tables)

    def to_json(self) -> str:
        """Return one JSON object with everything except `scores`. Missing values are null."""
        record = {
            "objective": self.config.objective,
            "payoffs": {
                name: {population: estimate._asdict() for population, estimate in row.items()}
                for name, row in self.payoffs.items()
            },
            "exploitability": {
                name: _describe_exploitability(result)
                for name, result in self.exploitability.items()
            },
            "equilibrium": self.equilibrium,
            "equilibrium_exploitability": _describe_exploitability(self.equilibrium_exploitability),
            "env": self.env,
            "settings": self.settings,
            "protocol": self.config.protocol_name,
            "notes": self.config.notes,
            "purpose": self.purpose,
            "version": version("autobid-env"),
            "seeds": self.seeds.tolist(),
        }
        return json.dumps(to_jsonable(record), allow_nan=False)


def _describe_exploitability(result: Exploitability) -> dict[str, Any]:
    return {"best_deviation": result.best_deviation, "gain": result.gain._asdict()}
