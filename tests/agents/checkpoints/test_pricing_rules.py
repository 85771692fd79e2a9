"""The warning for a checkpoint that plays under another pricing rule than it was trained under."""

import pytest

import autobid_agents
from autobid_env import data, evaluate
from tests.helpers.logs import make_auctions, write_parquet

TINY_MARKET = {"ticks": 4, "impressions": 2000}


def collect_warnings(caplog, name, policy, *args, **settings):
    caplog.clear()
    evaluate({name: policy}, *args, episodes=2, oracle=False, **settings)
    return [message for message in caplog.messages if "was trained with" in message]


@pytest.mark.parametrize("episodes", [0, 2])
def test_checkpoint_warns_once_under_other_pricing(episodes, tmp_path, caplog):
    path, run, name = tmp_path / "data.parquet", tmp_path / "run", f"agent{episodes}"
    data.collect("pacer", path, episodes=1, pricing="first-price", **TINY_MARKET)
    autobid_agents.train("bc", run, path, steps=1, episodes=episodes)
    assert not collect_warnings(caplog, name, run, pricing="first-price", **TINY_MARKET)
    assert collect_warnings(caplog, name, run, **TINY_MARKET) == [
        f"{name} was trained with pricing=first-price, and is playing with pricing=gsp."
    ]


@pytest.mark.parametrize("name", ["bc", "uscb"])  # uscb stores only its environment's settings
def test_shipped_checkpoint_warns_in_a_replay(name, tmp_path, caplog):
    settings = {"log": write_parquet(tmp_path / "log.parquet", make_auctions(2000)), "budget": 100}
    arguments = caplog, f"replayed {name}", name, "AutoBid-Replay-v0"
    assert not collect_warnings(*arguments, **settings)
    assert collect_warnings(*arguments, pricing="first-price", **settings)
