"""Prepare and train methods on the toy problem, and inspect their gradients."""

import numpy as np
import torch

from autobid_agents import naming
from autobid_agents.training.trainer import Trainer
from autobid_env.data import Trajectories, read_trajectories
from tests.helpers import toy

CPU = torch.device("cpu")


def prepare_method(name, data, **settings):
    torch.manual_seed(0)
    method = naming.find(name)(**toy.TINY_SETTINGS[name] | {"batch_size": 5} | settings).for_data(
        data
    )
    spec, dataset = method.prepare(data, CPU)
    return method, method.network(spec), method.sample(dataset, spec), spec


def train_toy_agent(name, path, steps=300, **settings):
    data = read_trajectories(path)
    settings = toy.TINY_SETTINGS[name] | {"steps": steps, "learning_rate": 0.005} | settings
    method = naming.find(name)(**settings).for_data(data)
    trainer = Trainer(method, *method.prepare(data, torch.device("cpu")), seed=0)
    while trainer.step < steps:
        trainer.run_round()
    return method.agent(trainer.network, trainer.spec), trainer


def get_trained_modules(loss, network):
    """Return the names of the network's submodules in which `loss` has a gradient."""
    parameters = {n: w for n, w in network.named_parameters() if w.requires_grad}
    gradients = torch.autograd.grad(
        loss, [*parameters.values()], retain_graph=True, allow_unused=True
    )
    pairs = zip(parameters, gradients, strict=True)
    return {name.split(".")[0] for name, grad in pairs if grad is not None and grad.any()}


def make_trajectory(**columns):
    """Return one trajectory with `columns`, a budget of 100 and a CPA limit of 10."""
    steps = np.arange(len(columns["cost"]))
    ones = np.ones(len(steps))
    defaults = {"step": steps, "done": steps == steps[-1], "observation": ones[:, None]}
    defaults |= {"budget": 100 * ones, "cpa": 10 * ones, "action": 10 * ones[:, None]}
    return Trajectories(
        defaults | {k: np.array(v, float) for k, v in columns.items()},
        {"config": {}, "features": []},
    )
