"""The settings that make the market differ from AutoBid-v0's defaults."""

import math

import numpy as np
import pytest
from scipy import stats

import autobid_env
from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.base.registry import make_config, make_policy
from autobid_env.base.runner import Runner
from autobid_env.bidding import statistics
from autobid_env.bidding.auctionnet_data import make_traffic_profile
from autobid_env.bidding.market.params import make_seat_factors
from autobid_env.bidding.market.traffic import PRICE_SHOCK, TRAFFIC_SHOCK, VALUE_SHOCK
from autobid_env.bidding.observations import TRAFFIC_LEFT
from autobid_env.data import collect, read_trajectories
from autobid_env.utils.rng import get_normal_table
from tests.helpers.episodes import run_market

MARKET, MULTI_CONSTRAINT = "AutoBid-v0", "AutoBid-MultiConstraint-v0"
TWO_STAGE, FROZEN = "AutoBid-TwoStage-v0", "AutoBid-TwoStage-Frozen-v0"
LOGNORMAL = {"value_distribution": "lognormal"}
MARKET_SETTINGS = LOGNORMAL | {
    "value_correlation": 0.4,
    "outside_bids": 3,
    "traffic_profile": "random",
    "shock_rate": 3,
    "days": 2,
    "ticks": 12,
    "seats": 6,
    "impressions": 5000,
}
PREDICTION_SETTINGS = {"prediction_bias_std": 0.4, "prediction_noise_std": 0.5}


def start_episodes(episode_count=1, player="constant", env=MARKET, **settings):
    """Return a runner that has been reset, with `player` in seat 0."""
    runner = Runner(make_config(env, **settings), episode_count, [player])
    indices = np.arange(episode_count)
    runner.reset(indices, indices.astype(np.uint64), np.zeros((episode_count, 1, 1), int))
    return runner


def record_ticks(runner):
    """Return the seats' statistics before and after each tick, with shape (steps, envs, seats)."""
    history = [runner.simulator.state.seats["stats"].copy()]
    while not runner.simulator.done.all():
        runner.step()
        history.append(runner.simulator.state.seats["stats"].copy())
    return np.stack(history[:-1]), np.stack(history[1:])


def get_tick_stats(after, stat):
    return np.diff(after["cumulative"][..., stat], axis=0, prepend=0)


def record_impressions(bid_ratio=1.0, **settings):
    """Return one `ImpressionPolicy` episode's runner, values and concatenated results."""
    all_values, all_results = [], []

    class RecordingBidder(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            all_values.append(values.copy())
            return values * self.cpa * bid_ratio

        def observe(self, results):
            all_results.append(results)

    runner = start_episodes(1, RecordingBidder, budget=1e12, **settings)
    record_ticks(runner)
    results = type(all_results[0])(*map(np.concatenate, zip(*all_results, strict=True)))
    return runner, np.concatenate(all_values), results


def assert_normal(samples, mean, std):
    assert stats.kstest(np.ravel(samples), stats.norm(mean, std).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("sigma", "correlation"), [(0.6, 0.0), (1.2, 0.5)])
def test_lognormal_values_have_given_sigma_correlation_and_forecast_mean(sigma, correlation):
    settings = {"value_sigma": sigma, "value_correlation": correlation, "ticks": 1}
    simulator = start_episodes(impressions=5000, **LOGNORMAL, **settings).simulator
    logs = np.log([simulator.get_values(0, seat) for seat in (0, 9)])
    mean = simulator.state.seats["stats"]["forecast_mean_value"][0, 0]
    assert_normal(logs[0], math.log(mean) - sigma**2 / 2, sigma)
    assert np.corrcoef(logs)[0, 1] == pytest.approx(correlation, abs=0.05)


def test_correlation_preserves_distribution_of_normal_values():
    def get_values(correlation):
        runner = start_episodes(impressions=5000, ticks=1, value_correlation=correlation)
        return [runner.simulator.get_values(0, seat) for seat in (0, 9)]

    independent, correlated = get_values(0), get_values(0.6)
    assert np.corrcoef(correlated)[0, 1] == pytest.approx(0.6, abs=0.05)
    assert stats.ks_2samp(independent[0], correlated[0]).pvalue > 1e-3


def test_conversion_rates_are_at_most_one():
    runner = start_episodes(ticks=1, mean_value=0.07, value_sigma=2, **LOGNORMAL)
    assert runner.simulator.get_values(0, 0).max() == 1


@pytest.mark.parametrize("bid_count", [1, 5])
def test_second_price_is_highest_outside_bid(bid_count):
    settings = {"outside_bids": bid_count, "outside_mean_bid": 2, "outside_sigma": 0.8}
    sizes = {"seats": 1, "slots": 1, "impressions": 3000, "reserve": 0}
    _, _, results = record_impressions(1e8, **LOGNORMAL, **settings, **sizes)
    outside_bid = stats.lognorm(0.8, scale=2 * math.exp(-(0.8**2) / 2))
    assert stats.kstest(results.prices, lambda x: outside_bid.cdf(x) ** bid_count).pvalue > 1e-3


def test_outside_bids_share_value_factor():
    settings = {"outside_bids": 1, "value_correlation": 0.5, "seats": 1, "slots": 1, "ticks": 1}
    _, values, results = record_impressions(1e8, impressions=5000, **LOGNORMAL, **settings)
    covariance = np.cov(np.log(values), np.log(results.prices))[0, 1]
    assert covariance == pytest.approx(0.5, abs=0.07)


def test_hidden_bias_is_lognormal_and_scales_only_player_predictions():
    def get_mean_values(**settings):
        runner = start_episodes(500, seats=3, **settings)
        return runner.simulator.state.seats["stats"]["forecast_mean_value"]

    log_ratios = np.log(get_mean_values(prediction_bias_std=0.4) / get_mean_values())
    assert_normal(log_ratios[:, 0], 0, 0.4)
    assert not log_ratios[:, 1:].any()


def test_hidden_bias_is_indistinguishable_from_other_true_rates():
    """Without conversions, a policy receives the same inputs as in an unbiased market."""
    sizes = {"seats": 1, "outside_bids": 3, "impressions": 2000, "ticks": 6}
    biased = start_episodes(prediction_bias_std=0.5, mean_value=1e-8, cpa=5e6, **sizes)
    bias = biased.simulator.flat_seats["bias"][0]
    unbiased = start_episodes(mean_value=1e-8 * bias, cpa=5e6, **sizes)
    assert abs(math.log(bias)) > 0.05
    for _ in range(6):
        inputs = []
        for runner in biased, unbiased:
            runner.step()
            simulator, seats = runner.simulator, runner.seat_indices
            columns = simulator.feedback(seats) | simulator.campaigns(seats)
            inputs.append(np.concatenate([runner.observe()[0], *columns.values()]))
        assert inputs[0] == pytest.approx(inputs[1], rel=1e-4)


class CalibratingBidder(autobid_env.Policy):
    """Bids the CPA limit times reported over predicted conversions, with a prior count."""

    action_scale = "multiplier"

    def __init__(self, prior_count):
        self.prior_count = prior_count

    def start(self, size):
        self.cpa, self.reported, self.predicted = np.zeros((3, size))

    def reset(self, rows, campaigns, seeds):
        self.cpa[rows] = campaigns["cpa"]
        self.reported[rows] = self.predicted[rows] = self.prior_count

    def act(self, observations, rows, feedback):
        self.reported[rows] += feedback["conversions"]
        self.predicted[rows] += feedback["value"]
        return 1.2 * self.cpa[rows] * self.reported[rows] / self.predicted[rows]


def test_reported_conversions_raise_score_under_hidden_bias():
    def compute_scores(prior_count):
        settings = {"seats": 8, "impressions": 10_000, "density": 10, "prediction_bias_std": 0.5}
        runner = start_episodes(100, CalibratingBidder(prior_count), **settings)
        record_ticks(runner)
        return runner.simulator.totals(runner.seat_indices)["expected_score"]

    test = stats.ttest_rel(compute_scores(4), compute_scores(1e12), alternative="greater")
    assert test.pvalue < 1e-3


def test_prediction_noise_is_lognormal_and_accounts_match_impressions():
    sizes = LOGNORMAL | {"seats": 6, "impressions": 4000, "bias": 2}
    _, exact_values, _ = record_impressions(**sizes)
    runner, values, results = record_impressions(prediction_noise_std=0.5, **sizes)
    assert_normal(np.log(values / exact_values), -0.125, 0.5)
    seat = runner.simulator.flat_seats[0]
    predicted, expected = values[results.shown].sum(), exact_values[results.shown].sum() / 2
    assert seat.stats.cumulative[statistics.VALUE] == pytest.approx(predicted, rel=1e-5)
    assert seat.expected_conversions == pytest.approx(expected, rel=1e-5)
    assert predicted > 1.05 * 2 * expected  # auctions select the overestimated impressions


@pytest.mark.parametrize("env", [MARKET, TWO_STAGE, FROZEN])
def test_impression_policy_matches_constant_multiplier(env):
    settings = MARKET_SETTINGS | PREDICTION_SETTINGS | {"env": env}
    runners = [record_impressions(**settings)[0]]
    runners.append(start_episodes(1, "constant:ratio=1", budget=1e12, **settings))
    record_ticks(runners[1])
    totals, expected = (runner.simulator.totals(runner.seat_indices) for runner in runners)
    assert expected["wins"] > 100
    for name in "wins", "cost", "expected_conversions":
        assert totals[name] == pytest.approx(expected[name], rel=1e-3)


def test_noisy_forecast_has_lognormal_errors_and_history_is_exact():
    sizes = {"seats": 3, "impressions": 20_000}
    exact_before, exact_after = record_ticks(start_episodes(10, **sizes))
    before, after = record_ticks(start_episodes(10, forecast="noisy", **sizes))
    for name in "forecast_impressions", "forecast_mean_value":
        log_errors = np.log(before[name] / exact_before[name])
        assert_normal(log_errors[..., 0], 0, 0.25)
        assert not log_errors[..., 1:].any()
    assert (after["cumulative"] == exact_after["cumulative"]).all()


def test_no_forecast_matches_controller_without_forecasts():
    traffic = (1, 3, 0, 2, 5, 1)
    settings = {"traffic_profile": traffic, "ticks": 6, "impressions": 30_000, "shock_rate": 2}
    before, after = record_ticks(start_episodes(1, "planner", forecast="none", **settings))
    campaign = {name: before[name][0, 0, 0] for name in ("budget", "cpa")}
    controller = autobid_env.Controller(
        "planner", impressions=30_000, mean_value=5e-4, traffic=traffic, **campaign
    )
    names = "impressions", "mean_value", "wins", "cost", "value", "conversions", "price"
    for tick, record in enumerate(after[:, 0, 0]):
        assert controller.multiplier() == pytest.approx(record["last_multiplier"], rel=1e-5)
        row = record["recent_ticks"][tick % 3]
        controller.record(**{name: row[getattr(statistics, name.upper())] for name in names})


def test_no_price_feedback_hides_lost_auctions():
    sizes = {"seats": 8, "impressions": 4000, "ticks": 1}
    _, _, full = record_impressions(**sizes)
    runner, _, hidden = record_impressions(price_feedback=False, **sizes)
    is_won = full.slots > 0
    assert 0 < is_won.mean() < 1
    expected_costs = np.where(is_won, full.least_winning_costs, np.nan)
    np.testing.assert_array_equal(hidden.least_winning_costs, expected_costs)
    prices = runner.simulator.get_last_tick_stats(np.arange(2))[statistics.PRICE]
    paid_price = (full.prices * full.shown).sum() / is_won.sum()
    assert prices == pytest.approx([paid_price, full.least_winning_costs.mean()], rel=1e-5)


def test_traffic_follows_resampled_user_profile():
    state = start_episodes(400, ticks=6, traffic_profile=[1, 0, 3], seats=1).simulator.state
    expected = np.array([1, 1, 0, 0, 3, 3]) / 8
    assert state.traffic_profiles[0] == pytest.approx(expected)
    assert state.impression_counts.mean(axis=0) / 500_000 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("sigma", [0.1, 1, 2])
def test_lognormal_factors_match_exponential_function(sigma):
    factors = make_seat_factors(make_config(MARKET, value_sigma=sigma, **LOGNORMAL))
    expected = np.exp(sigma * get_normal_table(CHUNK_SIZE).astype(float) - sigma**2 / 2)
    is_central = (expected > 0.02) & (expected < 50)
    np.testing.assert_allclose(factors[is_central], expected[is_central], rtol=2e-4)
    assert factors.mean() == pytest.approx(expected.mean(), rel=1e-4)
    assert factors.max() < expected.max() * (1 + 1e-5)


def test_random_profile_has_night_term_and_three_harmonics():
    state = start_episodes(300, traffic_profile="random", seats=1).simulator.state
    assert state.traffic_profiles.sum(axis=1) == pytest.approx(1)
    assert (state.impression_counts.sum(axis=1) == 500_000).all()
    amplitudes = np.abs(np.fft.rfft(np.log(state.traffic_profiles))) / 24
    assert amplitudes[:, 5:].max() < 1e-9
    # cos(x / 2) ** 8 = (35 + 56 cos x + 28 cos 2x + 8 cos 3x + cos 4x) / 128
    night_depths = amplitudes[:, 4] * 128
    assert stats.kstest(night_depths / 4, "uniform").pvalue > 1e-3
    night_amplitudes = np.outer(night_depths, [56, 28, 8]) / 128
    assert (abs(amplitudes[:, 1:4] - night_amplitudes) <= 0.8 / np.arange(1, 4)).all()


def test_rivals_participate_with_given_probability_and_share_the_total_budget():
    settings = {"impressions": 2000, "ticks": 2, "outside_bids": 1, "slots": 49, "reserve": 0}
    runner = start_episodes(40, rival_participation=0.25, rivals="constant", **settings)
    before, after = record_ticks(runner)
    has_won = after["cumulative"][-1, ..., statistics.WINS] > 0
    assert has_won[:, 0].all()
    assert stats.binomtest(has_won[:, 1:].sum(), has_won[:, 1:].size, 0.25).pvalue > 1e-3
    budgets = start_episodes(**settings).simulator.flat_seats["stats"]["budget"]
    assert before["budget"][0, 0] == pytest.approx(budgets * np.r_[1, np.full(47, 4)])


@pytest.mark.parametrize("env", [MARKET, TWO_STAGE, FROZEN])
def test_rival_bid_scale_equals_rivals_with_scaled_multipliers(env):
    settings = {"impressions": 3000, "seats": 6, "ticks": 6, "seat": 0, "oracle": False}
    scaled, expected = (
        autobid_env.evaluate("pacer", env, 2, **settings, **rivals)[0].totals
        for rivals in ({"rivals": "constant", "rival_bid_scale": 2}, {"rivals": "constant:ratio=2"})
    )
    np.testing.assert_equal(scaled, expected)


def test_shocks_have_given_rate_and_size():
    factors = start_episodes(
        400, shock_rate=2, shock_std=0.4, seats=1
    ).simulator.state.shock_factors
    is_shock = np.diff(factors, axis=1, prepend=1) != 0
    assert is_shock.sum(axis=1).mean(axis=0) == pytest.approx(2, abs=0.25)
    assert_normal(np.log(factors[is_shock]), 0, 0.4)


def test_shocks_scale_traffic_values_and_rival_bids():
    settings = {"seats": 3, "impressions": 5000, "rivals": "constant", "budget_scale": 1e6}
    runner = start_episodes(3, shock_rate=4, **settings)
    before, after = record_ticks(runner)
    base_before, base_after = record_ticks(start_episodes(3, **settings))
    factors = runner.simulator.state.shock_factors.T[..., None]
    expected_counts = base_before["forecast_impressions"] * factors[TRAFFIC_SHOCK]
    assert before["forecast_impressions"] == pytest.approx(expected_counts, abs=0.5)
    expected_values = base_before["forecast_mean_value"] * factors[VALUE_SHOCK]
    assert before["forecast_mean_value"] == pytest.approx(expected_values)
    bid_factors = np.where([False, True, True], factors[PRICE_SHOCK], 1)
    assert after["last_multiplier"] == pytest.approx(base_after["last_multiplier"] * bid_factors)


def test_days_share_one_budget_and_follow_weekdays():
    settings = {"seats": 4, "impressions": 1000, "ticks": 4}
    runner = start_episodes(days=8, weekday_traffic=[2, 1, 1, 1, 1, 0.5, 1.5], **settings)
    assert runner.observe()[0, TRAFFIC_LEFT] == 1
    before, after = record_ticks(runner)
    day_weights = np.array([2, 1, 1, 1, 1, 0.5, 1.5, 2])
    counts = get_tick_stats(after, statistics.IMPRESSIONS)[:, 0, 0].reshape(8, 4)
    assert (counts.sum(axis=1) == 800 * day_weights).all()
    expected_profile = np.outer(day_weights / 10, make_traffic_profile(4)).ravel()
    assert before["tick_traffic_fraction"][:, 0, 0] == pytest.approx(expected_profile)
    one_day, _ = record_ticks(start_episodes(**settings))
    assert before["budget"][0] == pytest.approx(8 * one_day["budget"][0])
    daily_values = before["forecast_mean_value"][:, 0, 0].reshape(8, 4)
    assert (daily_values[0] == one_day["forecast_mean_value"][:, 0, 0]).all()
    assert np.abs(np.log(daily_values[1:] / daily_values[0])).mean() > 0.2


def test_conversions_are_reported_on_later_days():
    settings = {"seats": 2, "impressions": 2000, "ticks": 4, "days": 4, "density": 100}

    def get_daily_conversions(**delay):
        _, after = record_ticks(start_episodes(rivals="constant", **settings, **delay))
        return get_tick_stats(after, statistics.CONVERSIONS)[:, 0, 0].reshape(4, 4).sum(axis=1)

    immediate = get_daily_conversions()
    assert immediate[:3].all()
    assert get_daily_conversions(delay="next-day").tolist() == [0, *immediate[:3]]


@pytest.mark.parametrize("sample", [1, 0.1])
@pytest.mark.parametrize("env", [MARKET, MULTI_CONSTRAINT, TWO_STAGE, FROZEN])
def test_budgets_hold_and_episodes_are_independent_of_batch(env, sample):
    settings = MARKET_SETTINGS | {"sample": sample, "budget_scale": 0.1, "price_feedback": False}
    specs = ["dual"]
    if env != MULTI_CONSTRAINT:
        specs, settings = ["constant:ratio=4"], settings | PREDICTION_SETTINGS
    totals = run_market(specs, [1, 2, 3], env, **settings)
    assert (totals["cost"] <= totals["budget"]).all()
    assert (totals["cost"] > 0.95 * totals["budget"]).any()
    for name, total in run_market(specs, [3], env, **settings).items():
        assert (total[0] == totals[name][2]).all()


def test_sampling_preserves_mean_totals():
    settings = MARKET_SETTINGS | PREDICTION_SETTINGS | {"budget_scale": 1e6}
    full, sampled = (
        run_market(["constant"], range(20), sample=sample, **settings) for sample in (1, 0.2)
    )
    for name in "cost", "wins", "expected_conversions":
        assert sampled[name].sum() == pytest.approx(full[name].sum(), rel=0.03)


def test_frozen_replay_of_logger_equals_live_market():
    settings = MARKET_SETTINGS | PREDICTION_SETTINGS | {"forecast": "noisy", "shortlist": 3}
    runners = [
        start_episodes(2, "pacer", TWO_STAGE, **settings),
        start_episodes(2, "pacer", FROZEN, logger="pacer", **settings),
    ]
    live, frozen = (record_ticks(runner)[1]["cumulative"][-1, :, 0] for runner in runners)
    assert frozen == pytest.approx(live, rel=1e-6)


@pytest.mark.parametrize("env", [MARKET, MULTI_CONSTRAINT])
def test_oracle_is_at_least_as_good_as_constant_multipliers(env):
    settings = MARKET_SETTINGS | (PREDICTION_SETTINGS if env == MARKET else {})
    config = make_config(env, **settings)
    oracle_scores = config.oracle(np.arange(3, dtype=np.uint64), np.zeros(3, int))
    for ratio in 0.5, 1, 2:
        runner = start_episodes(3, make_policy(f"constant:ratio={ratio}"), env, **settings)
        record_ticks(runner)
        scores = runner.simulator.totals(runner.seat_indices)["expected_score"]
        assert (oracle_scores >= 0.98 * scores).all()


def test_collected_expected_conversions_are_true_ones(tmp_path):
    settings = MARKET_SETTINGS | PREDICTION_SETTINGS | {"goal": "lowest-cost", "forecast": "none"}
    collect(["pacer"], tmp_path / "data.parquet", episodes=2, **settings)
    data = read_trajectories(tmp_path / "data.parquet")
    # Under lowest-cost, the expected score is the sum of the true conversion rates.
    assert data["reward"].sum() > 0
    assert data["expected_conversions"] == pytest.approx(data["reward"], rel=1e-5)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (MARKET, {"value_sigma": 0.5}, "value_sigma=0.5 needs value_distribution='lognormal'"),
        (MARKET, {"outside_sigma": 0.5}, "outside_sigma=0.5 needs outside_bids"),
        (MARKET, {"shock_std": 0.5}, "shock_std=0.5 needs shock_rate"),
        (MARKET, {"shock_rate": 49}, "at most ticks=48"),
        (MARKET, {"shock_rate": 1, "mean_value": 0.05}, "above 0.07"),
        (MARKET, {"weekday_traffic": [1] * 7}, "needs days > 1"),
        (MARKET, {"weekday_traffic": [1, 2], "days": 2}, "weekday_traffic"),
        (MARKET, {"traffic_profile": [0, 0]}, "weight above 0"),
        (MARKET, {"traffic_profile": [1, -1]}, "traffic_profile"),
        (MARKET, {"value_correlation": 1.1}, "value_correlation"),
        (MULTI_CONSTRAINT, {"forecast": "none"}, "forecast='none' is not supported"),
        (MULTI_CONSTRAINT, {"prediction_bias_std": 0.1}, "is not supported"),
        (MULTI_CONSTRAINT, {"prediction_noise_std": 0.1}, "is not supported"),
    ],
)
def test_invalid_settings_are_rejected(env, settings, message):
    with pytest.raises(ValueError, match=message):
        make_config(env, **settings)


def test_impression_policy_rejects_forecast_as_player_only():
    class Bidder(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return values * self.cpa

    with pytest.raises(ValueError, match="forecast='none' does not apply to Bidder"):
        start_episodes(1, Bidder, forecast="none")
    runner = start_episodes(rivals=Bidder, forecast="none", seats=2, impressions=1000)
    assert record_ticks(runner)[1]["cumulative"][-1, 0, 1, statistics.WINS] > 900
