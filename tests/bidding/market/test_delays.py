"""Delayed conversions, alone and as a setting of AutoBid-v0."""

import gymnasium as gym
import numpy as np
import pytest

import autobid_env
from autobid_env.base.delays import get_reported_fraction, schedule_reports
from autobid_env.base.registry import make_config
from autobid_env.utils.jit import jit_kernel
from tests.helpers.episodes import SMALL, run_episode, run_market

DENSE = {"density": 100, **SMALL}


def make_schedule(delay, ticks_per_day, days):
    return make_config("AutoBid-v0", delay=delay).delay.make_schedule(
        ticks_per_day, ticks_per_day * days
    )


@jit_kernel
def sample_reports(schedule, tick, conversions, pending_reports, shares):
    schedule_reports(schedule, tick, len(schedule), np.uint64(7), conversions, pending_reports)
    for current_tick in range(schedule.size):
        shares[current_tick] = get_reported_fraction(schedule, tick, current_tick)


def compute_reported_fractions(schedule, tick, conversions=100_000.0):
    pending_reports, shares = np.zeros((2, len(schedule)))
    sample_reports(schedule, tick, conversions, pending_reports[:, None], shares)
    assert pending_reports.cumsum() / conversions == pytest.approx(shares, abs=0.006)
    return shares


def test_delays_have_the_stated_distributions():
    hours = np.arange(48) / 2 + 0.25
    assert compute_reported_fractions(make_schedule(2, 48, 1), 0) == pytest.approx(
        1 - np.exp(-hours / 2)
    )
    by_hour = compute_reported_fractions(make_schedule("long-tail", 240, 15), 0)[9::10]
    assert by_hour[[0, 23, 14 * 24 - 1]] == pytest.approx([0.35, 0.5, 0.87], abs=0.005)


@pytest.mark.parametrize("ticks", [7, 48])
def test_daily_batch_is_reported_at_end_of_next_day(ticks):
    for tick in (0, ticks - 1):
        shares = compute_reported_fractions(make_schedule("next-day", ticks, 3), tick)
        assert shares.tolist() == [0] * (2 * ticks - 1) + [1] * (ticks + 1)


def test_batches_need_not_align_with_ticks():
    shares = compute_reported_fractions(
        make_schedule({"means": [5], "least": 1, "batch": 2.5}, 24, 1), 3
    )
    assert (np.flatnonzero(np.diff(shares)) + 2).tolist() == [5, 8, 10, 13, 15, 18, 20, 23]


@pytest.mark.parametrize("sample", [1, 0.1])
def test_delay_changes_only_report_times(sample):
    def run_with_delay(delay):
        reported = []

        def record_conversions(runner):
            reported.append(runner.simulator.feedback(np.arange(96))["conversions"])

        totals = run_market(
            ["pacer"], [0, 1], after_step=record_conversions, delay=delay, sample=sample, **DENSE
        )
        return totals, np.cumsum(reported, axis=0)

    (totals, immediate), (delayed_totals, delayed) = run_with_delay(None), run_with_delay(3)
    np.testing.assert_equal(delayed_totals, totals)
    assert (delayed <= immediate).all()
    realized = np.diff(immediate.sum(axis=1), prepend=0)
    expected = realized @ (1 - np.exp(-(23.75 - np.arange(48) / 2) / 3))
    assert delayed[-1].sum() == pytest.approx(expected, rel=0.02)
    assert np.array_equal(run_with_delay(0)[1], immediate)


@pytest.mark.parametrize("observation", ["default", "auctionnet"])
def test_observation_hides_unreported_conversions(observation):
    """Twice the rates at half the bias make the same auctions, with more conversions."""

    def run_day(factor, delay):
        rates = {"mean_value": 2**-7 * factor, "bias": 1 / factor, "cpa": 8, "delay": delay}
        env = gym.make("AutoBid-v0", observation=observation, **rates, **SMALL)
        observations, _, info = run_episode(env, 3)
        return observations, info["conversions"]

    (observations, sparse), (other, dense) = run_day(1, "next-day"), run_day(2, "next-day")
    assert dense > sparse > 0
    assert np.array_equal(observations, other)
    assert not np.array_equal(run_day(1, None)[0], run_day(2, None)[0])


def test_reset_clears_pending_conversions():
    env = gym.make("AutoBid-v0", delay=3, **DENSE)
    np.testing.assert_equal(run_episode(env, 0), run_episode(env, 0))


def test_impression_policy_is_rejected_with_delay():
    class Each(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return values

    with pytest.raises(ValueError, match="takes no delay"):
        gym.make("AutoBid-v0", delay=1, rivals=Each)


@pytest.mark.parametrize(
    ("delay", "cause"),
    [
        ("longtail", "Did you mean 'long-tail'"),
        ({"mean": [2]}, "Did you mean 'means'"),
        ({"means": [1, 2]}, "one weight for each mean"),
        (-2, "from 0 to"),
    ],
)
def test_invalid_delay_is_rejected(delay, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make("AutoBid-v0", delay=delay)
