"""The `autobid payoff` command."""

from dataclasses import dataclass

from autobid_env.cli import options
from autobid_env.cli.comparison import PolicyCommand
from autobid_env.evaluation.payoff import estimate_payoffs


@dataclass
class PayoffCommand(PolicyCommand):
    """Score each policy against a population of each, with the equilibrium and exploitability."""

    def __post_init__(self) -> None:
        settings = options.read_env_settings(self.env, self.config, self.pairs, self.device)
        table = self.run_policies(estimate_payoffs, settings)
        print(table.to_json() if self.as_json else table)
