"""SORL's learning and safe exploration, on the toy problem."""

import numpy as np
import pytest

from autobid_agents import naming
from autobid_agents.online.sorl import SafeExplorer
from autobid_env.data.recording import record_episodes
from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_sorl_learns_best_action_at_default_conservative_weight(tmp_path):
    path = toy.write_dataset(tmp_path / "toy.parquet", env=toy.ENV_ID)
    weight = naming.find("sorl")().conservative_weight
    agent, _ = train_toy_agent("sorl", path, steps=1200, conservative_weight=weight)
    assert np.abs(toy.compute_action_errors(agent)).max() < 0.25


@pytest.mark.parametrize(("fixture_name", "steps"), [("narrow_data", 400), ("wide_data", 800)])
def test_sorl_explores_within_safety_range_towards_better_actions(fixture_name, steps, request):
    # The safe actor is frozen after a quarter of the updates. This conservative_weight keeps it
    # inside the data's range by then. Outside it, all explored actions would be clipped to one.
    path = request.getfixturevalue(fixture_name)
    agent, trainer = train_toy_agent("sorl", path, steps, safety_range=0.1, conservative_weight=0.3)
    network, spec = trainer.network, trainer.spec
    episodes = record_episodes(
        trainer.data.problem, SafeExplorer(agent.method, network, spec), np.arange(200)
    )
    safe_actions = network.safe_actor(agent.tensor(episodes["observation"], "observation"))
    offsets = np.log(episodes["action"] / toy.CPA) - spec.normalizers["action"].denormalize(
        safe_actions.numpy()
    )
    assert np.abs(offsets).max() <= 0.1 + 1e-5
    assert offsets.std() > 0.01
    assert offsets.mean() > 0
    assert len(trainer.data.explored["done"]) == 3 * 64 * toy.TICKS
