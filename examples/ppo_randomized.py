"""Train PPO in AutoBid-Randomized-v0 with plain torch, in one file as CleanRL does.

The agent is a `torch.nn.Module` whose `forward` maps observations to actions, so `evaluate` takes
it as it is. With `--device cuda`, the markets and the network both run on the GPU.
"""

import gymnasium as gym
import torch
import typer
from torch import nn
from torch.distributions import Normal

import autobid_env

ENV_ID = "AutoBid-Randomized-v0"
EPOCH_COUNT, MINIBATCH_COUNT, HIDDEN_SIZE = 4, 8, 64
LEARNING_RATE, GAE_LAMBDA, CLIP_RANGE, MAX_GRADIENT_NORM = 3e-3, 0.9, 0.2, 0.5


def make_network(input_size, output_gain):
    sizes = (input_size, HIDDEN_SIZE), (HIDDEN_SIZE, HIDDEN_SIZE), (HIDDEN_SIZE, 1)
    first, second, last = layers = [nn.Linear(*size) for size in sizes]
    for layer, gain in zip(layers, (1, 1, output_gain), strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), last)


class Agent(nn.Module):
    """Both networks read asinh(observation), since some features have long tails."""

    def __init__(self, feature_count):
        super().__init__()
        self.actor, self.critic = make_network(feature_count, 0.01), make_network(feature_count, 1)
        self.log_std = nn.Parameter(torch.tensor(-1.5))

    def get_distribution(self, observations):
        return Normal(self.actor(observations.asinh()), self.log_std.exp())

    def estimate_values(self, observations):
        return self.critic(observations.asinh())

    @torch.no_grad()
    def forward(self, observations):
        """Return the deterministic actions for a NumPy array or a tensor."""
        return self.get_distribution(torch.as_tensor(observations)).mean


@torch.no_grad()
def collect_rollout(envs, agent, seed):
    """Run one whole episode in each environment, and return columns with one row per step."""
    observations, info = envs.reset(seed=seed)
    # Scores vary 10,000-fold between episodes. The unit is what the budget buys at the CPA limit.
    reward_units, steps = info["budget"] / info["cpa"], []
    for _ in range(envs.config.steps):
        distribution = agent.get_distribution(observations)
        actions = distribution.sample()
        next_observations, rewards, *_ = envs.step(actions)
        rewards = (rewards / reward_units).float()[:, None]
        steps.append((observations, actions, distribution.log_prob(actions), rewards))
        observations = next_observations
    observations, actions, log_probs, rewards = map(torch.stack, zip(*steps, strict=True))

    values, advantages = agent.estimate_values(observations), torch.empty_like(rewards)
    advantage = next_value = 0  # There is no discount, since rewards sum to the expected score.
    for step in reversed(range(len(rewards))):
        advantage = rewards[step] + next_value - values[step] + GAE_LAMBDA * advantage
        advantages[step], next_value = advantage, values[step]
    columns = observations, actions, log_probs, advantages, advantages + values
    return [column.flatten(0, 1) for column in columns]


def compute_loss(agent, observations, actions, old_log_probs, advantages, returns):
    ratios = (agent.get_distribution(observations).log_prob(actions) - old_log_probs).exp()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    clipped_ratios = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
    policy_loss = -torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()
    return policy_loss + 0.5 * nn.functional.mse_loss(agent.estimate_values(observations), returns)


def main(
    iterations: int = 200,
    num_envs: int = 256,
    episodes: int = 480,
    seed: int = 0,
    device: str = "cpu",
    out: str = "ppo_randomized.pt",
):
    torch.set_num_threads(1)  # The networks are too small to gain from more threads.
    torch.manual_seed(seed)
    envs = gym.make_vec(ENV_ID, num_envs, sample=0.05, device=device)
    agent = Agent(envs.single_observation_space.shape[0]).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), LEARNING_RATE, eps=1e-5)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, iterations)
    for iteration in range(iterations):
        # Environment i adds i to the seed, and later resets continue its sequence of episodes.
        rollout = collect_rollout(envs, agent, None if iteration else seed * num_envs)
        for _ in range(EPOCH_COUNT):
            for indices in torch.randperm(len(rollout[0]), device=device).chunk(MINIBATCH_COUNT):
                optimizer.zero_grad()
                compute_loss(agent, *(column[indices] for column in rollout)).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), MAX_GRADIENT_NORM)
                optimizer.step()
        scheduler.step()
    torch.save(agent.cpu().state_dict(), out)

    table = autobid_env.evaluate({"ppo": agent, "pacer": "pacer"}, ENV_ID, episodes, progress=True)
    print(table)
    gain = table.difference("ppo", "pacer")
    print(f"\nPPO over pacer: {gain.mean:+.2f}, 95% interval {gain.low:+.2f} to {gain.high:+.2f}")


if __name__ == "__main__":
    typer.run(main)
