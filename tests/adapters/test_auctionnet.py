"""The sigmas and histories that AuctionNet strategies receive, and their load errors."""

import sys
from types import ModuleType

import numpy as np
import pytest

import autobid_env
from autobid_env.base.policy import PolicyError
from tests.helpers.logs import make_raw_log, write_csv


def record_calls(path, **settings):
    """Replay one episode, and return the arguments of each `bidding` call."""
    calls = []

    class RecordingStrategy:
        def reset(self):
            pass

        def bidding(self, tick, values, sigmas, *histories):
            calls.append((tick, values, sigmas, histories))
            return values

    autobid_env.evaluate(
        RecordingStrategy, "AutoBid-Replay-v0", episodes=1, oracle=False, log=path, **settings
    )
    return calls


@pytest.mark.parametrize("protocol", ["replay", "auctionnet-offline"])
@pytest.mark.parametrize("has_sigma", [True, False])
def test_sigmas_come_from_the_log_if_it_has_them(protocol, has_sigma, tmp_path):
    columns = make_raw_log(periods=1)
    if has_sigma:
        columns["pValueSigma"] = columns["pValue"] ** 2
    calls = record_calls(write_csv(tmp_path / "log.csv", **columns), protocol=protocol, seat=2)
    assert len(calls) == 48
    for _, values, sigmas, _ in calls:
        np.testing.assert_allclose(sigmas, values**2 if has_sigma else 0.15 * values)
    values, sigmas = np.concatenate(calls[-1][3][0]).T
    np.testing.assert_allclose(sigmas, values**2 if has_sigma else 0.15 * values)


def test_sigmas_have_the_units_of_the_values_under_a_roas_goal(tmp_path):
    path = write_csv(
        tmp_path / "log.csv",
        price=[1, 1],
        pValue=[0.5, 0.25],
        pValueSigma=[0.125, 0.5],
        worth=[8, 4],
        conversion=[0, 0],
    )
    [(_, values, sigmas, _)] = record_calls(
        path, columns={"value": "pValue"}, roas=2, budget=9, ticks=1
    )
    assert (values.tolist(), sigmas.tolist()) == ([4, 1], [1, 2])


def test_empty_ticks_have_finite_history_means_and_tick_0_is_called(tmp_path):
    times = [f"2027-01-01 {hour:02}:00:00" for hour in (2, 2, 5, 9)]
    path = write_csv(tmp_path / "log.csv", time=times, price=[0.25, 1, 2, 3], value=[0.5] * 4)
    calls = record_calls(path, budget=9, ticks=24)
    assert [tick for tick, *_ in calls] == [0, 2, 5, 9]
    for tick, _, _, histories in calls:
        assert [len(history) for history in histories] == [tick] * 5
        assert all(np.isfinite(entry.mean()) for history in histories for entry in history)
    _, _, auction_results, _, least_winning_costs = calls[-1][3]
    assert np.concatenate(auction_results).sum(axis=0).tolist() == [1, 1, 0.25]
    assert [cost.mean() for cost in least_winning_costs] == [0] * 2 + [0.625] * 3 + [2] * 4


@pytest.mark.parametrize("method", ["module", "__init__", "reset", "bidding"])
def test_missing_torchscript_error_names_a_working_torch(method, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jit_without_load", ModuleType("torch.jit"))
    source = "import jit_without_load\nclass Strategy:\n"
    for name in ("__init__", "reset", "bidding"):
        body = "jit_without_load.load" if name == method else "pass"
        source += f"    def {name}(self, *arguments): {body}\n"
    path = tmp_path / "scripted_strategy.py"
    path.write_text(source + "jit_without_load.load\n" * (method == "module"))
    log_path = write_csv(tmp_path / "log.csv", price=[1], value=[1])
    with pytest.raises((ValueError, PolicyError), match=r"torch 2\.15.*'torch<2\.16'"):
        autobid_env.evaluate(
            f"{path}:Strategy", "AutoBid-Replay-v0", episodes=1, log=log_path, budget=1
        )
