"""Reinforcement-learning environments for ad auctions. Importing this registers their ids."""

from autobid_env.adapters import auctionnet, rllib, sb3_policy
from autobid_env.adapters.lagrange_multiplier import LagrangeMultiplier
from autobid_env.adapters.pettingzoo import parallel_env
from autobid_env.adapters.registration import register
from autobid_env.adapters.sb3 import sb3_vec_env
from autobid_env.adapters.wrappers import SafeRLWrapper, add_lagrangian
from autobid_env.auction.standalone import run_auctions
from autobid_env.base import registry
from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.numpy_simulator import NumpySimulator
from autobid_env.base.policy import FunctionPolicy, Policy, PolicyError
from autobid_env.base.problem import Problem
from autobid_env.base.registry import make_policy
from autobid_env.base.simulator import Simulator
from autobid_env.bidding import impression_policy
from autobid_env.bidding.controller.batch import BatchController
from autobid_env.bidding.controller.single import Controller
from autobid_env.bidding.impression_policy import ImpressionPolicy, TickResults
from autobid_env.bidding.landscape.model import BidLandscape
from autobid_env.bidding.market.problem import PRESETS as MARKET_PRESETS
from autobid_env.bidding.multi_constraint.policies import POLICIES as DUAL_POLICIES
from autobid_env.bidding.multi_constraint.problem import PRESETS as MULTI_CONSTRAINT_PRESETS
from autobid_env.bidding.policies import POLICIES as BIDDING_POLICIES
from autobid_env.bidding.replay.problem import PRESETS as REPLAY_PRESETS
from autobid_env.bidding.two_stage.problem import PRESETS as TWO_STAGE_PRESETS
from autobid_env.channels.campaign.policies import POLICIES as CHANNEL_POLICIES
from autobid_env.channels.campaign.problem import PRESETS as CHANNEL_PRESETS
from autobid_env.channels.platforms.policies import POLICIES as PLATFORM_POLICIES
from autobid_env.channels.platforms.problem import PRESETS as PLATFORM_PRESETS
from autobid_env.evaluation.evaluate import evaluate
from autobid_env.evaluation.executor import WorkerError
from autobid_env.evaluation.payoff import estimate_payoffs
from autobid_env.evaluation.tournament import tournament
from autobid_env.feed.policies import POLICIES as FEED_POLICIES
from autobid_env.feed.problem import PRESETS as FEED_PRESETS

__all__ = [
    "BatchController",
    "BidLandscape",
    "Controller",
    "Feature",
    "FunctionPolicy",
    "ImpressionPolicy",
    "LagrangeMultiplier",
    "Metric",
    "NumpySimulator",
    "Panel",
    "Policy",
    "PolicyError",
    "Problem",
    "SafeRLWrapper",
    "Simulator",
    "TickResults",
    "WorkerError",
    "add_lagrangian",
    "estimate_payoffs",
    "evaluate",
    "make_policy",
    "parallel_env",
    "register",
    "run_auctions",
    "sb3_vec_env",
    "tournament",
]

for _presets in (
    MARKET_PRESETS,
    MULTI_CONSTRAINT_PRESETS,
    TWO_STAGE_PRESETS,
    REPLAY_PRESETS,
    CHANNEL_PRESETS,
    PLATFORM_PRESETS,
    FEED_PRESETS,
):
    for _env_id, _registration in _presets.items():
        register(_env_id, _registration.problem, _registration.summary, **_registration.preset)
registry.POLICIES.update(
    BIDDING_POLICIES | DUAL_POLICIES | FEED_POLICIES | CHANNEL_POLICIES | PLATFORM_POLICIES
)
registry.ADAPTERS += [
    impression_policy.adapt_impression_policy,
    auctionnet.adapt_strategy,
    sb3_policy.adapt_model,
    rllib.adapt_module,
]
registry.MODEL_LOADERS += [sb3_policy.load_zip, rllib.load_checkpoint]
