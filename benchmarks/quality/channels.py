"""Compute the results in the manual's pages on channels and on platforms."""

import numpy as np
import typer
from tabulate import tabulate

import autobid_env
from autobid_env.channels.campaign.policies import POLICIES as CHANNEL_POLICIES
from autobid_env.evaluation.report.tables import format_estimate

CHANNELS, PLATFORMS = "AutoBid-Channels-v0", "AutoBid-Platforms-v0"
GOAL_SETTINGS = {"cost cap": {}, "lowest cost": {"goal": "lowest-cost", "budget": 12_000}}
PLATFORM_POLICIES = ["sgd-ucb", "test-then-commit", "even-split", "random"]
SEARCH_RANGES = {
    "sgd-ucb": {
        "bonus_scale": (0.002, 0.2),
        "step_size": (0.1, 4),
        "grid_scale": (0.8, 4),
        "reserve_fraction": (0.5, 1),
    },
    "test-then-commit": {"test_days": (2, 14), "test_spend": (0.5, 1), "roi_exponent": (1, 6)},
}

app = typer.Typer(no_args_is_help=True, add_completion=False)


def format_oracle_shares(table):
    return [format_estimate(row.estimate("of_oracle"), ".1%") for row in table]


def evaluate_on_channels(policies, episodes, **settings):
    table = autobid_env.evaluate(policies, CHANNELS, episodes, **{"warmup_days": 7, **settings})
    return format_oracle_shares(table)


def print_table(title, policies, columns):
    rows = zip(policies, *columns.values(), strict=True)
    print(f"{title}\n\n{tabulate(rows, ['policy', *columns], 'github')}\n", flush=True)


@app.command("results")
def print_channel_results(episodes: int = 96):
    """Print each channel policy's share of the oracle."""
    variants = ["spb-marginal:curve=piecewise", "spb-marginal:fit_to=reported"]
    policies = [*CHANNEL_POLICIES, *variants, "constant", "random"]
    cases = GOAL_SETTINGS | {
        "cost cap, gamma=2": {"gamma": 2},
        "cost cap, no warm-up": {"warmup_days": 0},
    }
    columns = {
        name: evaluate_on_channels(policies, episodes, **settings)
        for name, settings in cases.items()
    }
    print_table("Results", policies, columns)


@app.command("study")
def print_channel_sweeps(episodes: int = 48):
    """Print the shares of the oracle over sweeps of bias_strength, delay and density."""
    main_policies = ["unified", "per-channel", "base-offset", "spb", "spb-marginal"]
    uncorrected = [f"{name}:correct_for_delay=false" for name in ("base-offset", "spb-marginal")]
    sweeps = [
        ("bias_strength", [0, 1, 2], [*main_policies, "base-offset:shade=1"]),
        ("delay", [0, 24, 96], ["unified", "base-offset", "spb-marginal", *uncorrected]),
        ("density", [1, 0.1, 0.01], main_policies),
    ]
    for setting, values, policies in sweeps:
        columns = {
            f"{name}, {value}": evaluate_on_channels(policies, episodes, **goal, **{setting: value})
            for name, goal in GOAL_SETTINGS.items()
            for value in values
        }
        print_table(setting, policies, columns)


@app.command("platforms")
def print_platform_results(episodes: int = 240):
    """Print each platform policy's share of the oracle, and the regret of sgd-ucb."""
    columns, regret_rows = {}, []
    for days in (30, 200, 2000):
        table = autobid_env.evaluate(PLATFORM_POLICIES, PLATFORMS, episodes, days=days)
        columns[f"{days} days"] = format_oracle_shares(table)
        row = table["sgd-ucb"]
        daily_oracle = row.means["expected_score"] / row.of_oracle / days
        regret, high, low = (daily_oracle * (1 - share) for share in row.estimate("of_oracle"))
        daily_spend = row.course[0, 0, 0] / row.course[0, 0, 1] / table.config.budget
        budget_used = row.totals["cost"] / row.totals["budget"]
        regret_rows.append(
            [days, regret, (high - low) / 2, budget_used.mean(), budget_used.max(), daily_spend[-1]]
        )
    print_table("Share of the oracle", PLATFORM_POLICIES, columns)
    header = ["days", "regret a day", "±", "budget used", "at most", "last day's spend / budget"]
    print(tabulate(regret_rows, header, "github", floatfmt=".3f"))


def sample_policy_spec(name, rng):
    """Return a spec of the policy `name`, with log-uniform hyperparameters."""
    pairs = []
    for key, bounds in SEARCH_RANGES[name].items():
        value = np.exp(rng.uniform(*np.log(bounds)))
        pairs.append(f"{key}={round(value) if key == 'test_days' else value:.2g}")
    return f"{name}:{','.join(pairs)}"


@app.command("tune")
def tune_platform_policies(trials: int = 30):
    """Run a random search for the platform policies' defaults, on validation campaigns."""
    rng = np.random.default_rng(0)
    for name in SEARCH_RANGES:
        specs = [sample_policy_spec(name, rng) for _ in range(trials)]
        tables = [
            autobid_env.evaluate(specs, PLATFORMS, 96, purpose="validation", days=days)
            for days in (30, 200)
        ]
        scores = np.array([[row.of_oracle for row in table] for table in tables]).T
        for index in np.argsort(-scores.mean(axis=1))[:4]:
            print(specs[index], scores[index].round(3))


if __name__ == "__main__":
    app()
