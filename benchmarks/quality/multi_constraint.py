"""Check the multi-constraint oracle against HiGHS, and by replaying its multipliers."""

import numpy as np
import typer
from scipy.optimize import linprog

from autobid_env.base.registry import make_config
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seeds import make_seed_list
from autobid_env.bidding.multi_constraint.constraints import ALLOWED, USED
from autobid_env.bidding.multi_constraint.metrics import compute_total_side
from autobid_env.bidding.multi_constraint.oracle import build_linear_programs, find_best_multipliers
from autobid_env.bidding.oracle import ConstantMultiplierPolicy, assign_seats, search_best_constant
from benchmarks.inputs import MULTI_CONSTRAINT

DEFAULT_LIMITS, ALL_LIMITS = ("cpa", "cpc"), ("cpa", "cpc", "cpm", "ctr")
SMALL_IMPRESSIONS, FULL_IMPRESSIONS = 5000, 500_000


def solve_with_highs(program, totals, limits):
    """Return the optimal conversions of one episode's linear program."""
    conversions, clicks, costs = program.log.astype(float)
    signals = totals | {"cost": costs, "shown": 1.0, "clicks": clicks, "conversions": conversions}
    excesses = [
        compute_total_side(name, USED, signals) - compute_total_side(name, ALLOWED, signals)
        for name in limits
    ]
    upper_bounds = [program.budget] + [0] * len(limits)
    return -linprog(-1000 * conversions, [costs, *excesses], upper_bounds, bounds=(0, 1)).fun / 1000


def compare_with_highs(programs, dual_values, totals, limits):
    optima = np.array(
        [
            solve_with_highs(program, {name: total[day] for name, total in totals.items()}, limits)
            for day, program in enumerate(programs)
        ]
    )
    gaps, is_zero = abs(dual_values - optima), optima == 0
    print(f"  the dual's largest gap to HiGHS is {max(gaps[~is_zero] / optima[~is_zero]):.4%}")
    print(f"  and {gaps[is_zero].max(initial=0):.1g} on {is_zero.sum()} days where that is 0")


def check_oracle(impressions, day_count, limits):
    config = make_config(MULTI_CONSTRAINT, impressions=impressions, limits=limits)
    seeds = make_seed_list("evaluation", 0, day_count)
    seats = config.make_evaluation_seats(day_count)
    multipliers, scores = find_best_multipliers(config, seeds, seats)
    policy = ConstantMultiplierPolicy(np.zeros(day_count), multipliers)
    assignment = assign_seats(policy, seats, None)
    totals = {
        name: total[:, 0, 0] for name, total in run_episodes(config, assignment, seeds).items()
    }
    active_totals = {name: total[totals["cost"] > 0] for name, total in totals.items()}
    limit_ratios = np.array(
        [
            compute_total_side(name, USED, active_totals)
            / compute_total_side(name, ALLOWED, active_totals, expected=True)
            for name in limits
        ]
    )
    programs = build_linear_programs(config, assignment, seeds)
    dual_values = np.array([program.solve().conversions for program in programs])
    print(f"\n{day_count} days of {impressions:,} impressions, with limits {limits}")
    print(f"  replayed, the worst limit is at {limit_ratios.max():.4f} of its bound")
    dual_fraction = totals["expected_conversions"].sum() / dual_values.sum()
    print(f"  and the multipliers win {dual_fraction:.2%} of the dual")
    if impressions == SMALL_IMPRESSIONS:
        compare_with_highs(programs, dual_values, totals, limits)
        return
    budget_frequency = np.mean(totals["cost"] > 0.99 * totals["budget"])
    binding_frequencies = np.round([budget_frequency, *(limit_ratios > 0.99).mean(axis=1)], 2)
    print(f"  the budget and each limit bind on {binding_frequencies} of the days")
    for gamma in (2, 5) if limits == DEFAULT_LIMITS else ():
        soft_config = make_config(MULTI_CONSTRAINT, gamma=gamma)
        scaled_scores = search_best_constant(
            soft_config, soft_config.min_budget, seeds, seats, None, multipliers
        ).scores
        gain = np.maximum(scaled_scores, scores).sum() / scores.sum() - 1
        print(f"  at gamma={gamma}, scaling gains {gain:.2%}")


def main(small_days: int = 192, full_days: int = 48):
    """Compare with HiGHS on small days, and replay the multipliers on small and full days."""
    for impressions, day_count in (SMALL_IMPRESSIONS, small_days), (FULL_IMPRESSIONS, full_days):
        for limits in DEFAULT_LIMITS, ALL_LIMITS:
            check_oracle(impressions, day_count, limits)


if __name__ == "__main__":
    typer.run(main)
