"""Tune the heuristics' defaults by random search, with equal trial counts, on validation days.

python -m benchmarks.quality.tune_baselines [NAME...]
"""

import sys

import numpy as np

from autobid_env.base.registry import make_config, make_policy
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.seeds import make_seed_list

TRIAL_COUNT, EPISODE_COUNT = 200, 480
RANGES = {
    "pid": {
        "initial_ratio": (0.8, 1.5),
        "proportional": (0.2, 5),
        "integral": (0.2, 10),
        "derivative": (0.001, 0.2),
    },
    "pacer": {
        "initial_ratio": (0.8, 1.5),
        "gain": (0.2, 5),
        "max_ratio": (1, 1.5),
        "cpa_slack_gain": (0.1, 3),
    },
    "online-lp": {
        "initial_ratio": (0.8, 1.5),
        "ema_window": (0.01, 2),
        "max_step_ratio": (1.01, 1.3),
    },
    "dual": {
        "budget_dual": (0.4, 1.5),
        "limit_dual": (0.05, 1),
        "budget_gain": (0.1, 3),
        "limit_gain": (2, 50),
        "integral": (0.3, 20),
        "horizon_offset": (0.02, 2),
    },
}


def compute_mean_score(spec: str, sample: float = 0.05) -> float:
    env = "AutoBid-MultiConstraint-v0" if spec.startswith("dual") else "AutoBid-v0"
    config = make_config(env, sample=sample)
    assignment = SeatAssignment(
        [make_policy(spec)], config.make_evaluation_seats(EPISODE_COUNT)[:, None, None]
    )
    totals = run_episodes(config, assignment, make_seed_list("validation", 0, EPISODE_COUNT))
    return float(totals[config.objective].mean())


def sample_spec(name: str, rng: np.random.Generator) -> str:
    values = {key: np.exp(rng.uniform(*np.log(bounds))) for key, bounds in RANGES[name].items()}
    return f"{name}:" + ",".join(f"{key}={value:.3g}" for key, value in values.items())


if __name__ == "__main__":
    for name in sys.argv[1:] or RANGES:
        rng = np.random.default_rng(0)
        specs = [sample_spec(name, rng) for _ in range(TRIAL_COUNT)]
        for score, spec in sorted(
            ((compute_mean_score(spec), spec) for spec in specs), reverse=True
        )[:3]:
            print(f"{score:.2f} {spec}")
