"""The behavior that all online methods share."""

import pytest
import torch

import autobid_agents
from autobid_agents.online.uscb import USCB
from autobid_agents.training.trainer import Trainer
from autobid_env.data import collect, read_trajectories
from tests.helpers.cuda import requires_cuda

pytestmark = pytest.mark.usefixtures("toy_market")


def test_resume_rejects_other_environment(tmp_path):
    settings = {"steps": 1, "rollout_episodes": 2, "episodes": 0}
    problem = {"impressions": 1000, "seats": 4, "ticks": 4}
    autobid_agents.train("uscb", tmp_path / "run", env_settings=problem, **settings)
    with pytest.raises(ValueError, match="holds another run"):
        autobid_agents.train(
            "uscb", tmp_path / "run", env_settings=problem | {"gamma": 5}, **settings
        )


@requires_cuda
def test_online_method_explores_on_cuda(tmp_path):
    market = {"seats": 8, "ticks": 12, "impressions": 8000}
    collect(["pacer", "random"], tmp_path / "days.parquet", episodes=4, noise=0.2, **market)
    method, data = USCB(rollout_episodes=16), read_trajectories(tmp_path / "days.parquet")
    trainer = Trainer(method, *method.prepare(data, torch.device("cuda", 0)), seed=0)
    trainer.run_round()
    assert trainer.data.problem.build(1, 1).device.type == "cuda"
    assert len(trainer.data.explored["done"]) == 16  # USCB keeps one step per episode
