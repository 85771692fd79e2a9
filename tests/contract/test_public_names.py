"""The names that released documentation shows stay importable from the same modules."""

import importlib
import pkgutil

import gymnasium as gym
import pytest

EXPORTED_NAMES = {
    "autobid_env": """BatchController BidLandscape Controller Feature FunctionPolicy
        ImpressionPolicy Metric NumpySimulator Panel Policy PolicyError Problem Simulator
        TickResults WorkerError evaluate make_policy parallel_env register run_auctions sb3_vec_env
        tournament""",
    "autobid_env.data": """Trajectories collect collect_standard import_auctionnet
        iter_trajectories read_trajectories to_d3rlpy to_minari""",
    "autobid_agents": "Agent Bidder BiddingMethod Method load train",
}
# For each module or class, the attributes that users' programs access, call or override.
DOCUMENTED_MEMBERS = {
    "autobid_env.base.registry": "make_config",
    "autobid_env.feed.observations": "PRICE",
    "autobid_env.feed.users": "AD",
    "autobid_env:Controller": """tick missing_ticks budget cpa cost conversions budget_left
        multiplier bid record update to_json from_json""",
    "autobid_env:BatchController": """tick missing_ticks budget cpa cost conversions budget_left
        multiplier bid record update save load""",
    "autobid_env:Feature": "name low high meaning exogenous",
    "autobid_env:ImpressionPolicy": "reset bid observe budget budget_left cpa category tick rng",
    "autobid_env:Metric": "label top bottom style group parts",
    "autobid_env:Panel": "line guide",
    "autobid_env:Policy": """observation observation_size features action_scale episodes_per_job
        name clone meet start reset act""",
    "autobid_env:Problem": """default_episodes words arena_seats build bytes_per_row oracle
        observations action_size choices limit metrics panels reward_kind protocol_name notes
        episodes_per_job recorded_episodes lasting_settings fingerprint steps action_scale
        check_policy default_rivals for_rivals for_evaluation features observation_for
        check_actions render check_memory objective market_metrics seats seat rivals observation""",
    "autobid_env:Simulator": """rewards done reset submit step observe campaigns feedback totals
        readings outcomes adopt""",
    "autobid_env:TickResults": "bids slots prices shown converted least_winning_costs",
    "autobid_env.data:Trajectories": """columns metadata starts next_observations holds_multipliers
        actions""",
    "autobid_env.evaluation.results:Row": """policy means intervals totals seats course swept
        of_oracle of_oracle_interval beats missed_target label estimate compare_with_oracle""",
    "autobid_env.evaluation.results:Table": """rows env config settings purpose seed seeds command
        market version given difference to_json save""",
    "autobid_agents.bidding": "in_budgets",
    "autobid_agents.blocks": "mlp squared",
    "autobid_agents.dataset": "total",
    "autobid_agents.naming": "find",
    "autobid_agents:Agent": "decide act clone tensor",
    "autobid_agents:Bidder": "action_scale start reset decide multipliers",
    "autobid_agents:Method": """sizes adjustable normalised needs online standard network losses
        agent for_data columns sample before_round after_update candidates prepare fit sized
        adjusted""",
    "autobid_agents:BiddingMethod": "normalised needs columns",
    "autobid_agents.bc:BC": "network losses agent",
    "autobid_agents.online.method:OnlineMethod": "online standard columns prepare sample explore",
}
ENV_NAMES = """AutoBid AutoBid-Dense AutoBid-MultiConstraint AutoBid-TwoStage
    AutoBid-TwoStage-Frozen AutoBid-Replay AutoBid-Channels AutoBid-Platforms AutoBid-Feed"""


def resolve_name(name):
    if name.startswith("autobid_agents"):
        pytest.importorskip("torch")
    return pkgutil.resolve_name(name)


@pytest.mark.parametrize("package_name", EXPORTED_NAMES)
def test_package_exports_documented_names(package_name):
    package = resolve_name(package_name)
    assert set(EXPORTED_NAMES[package_name].split()) <= set(package.__all__)
    assert [name for name in package.__all__ if not callable(getattr(package, name))] == []


@pytest.mark.parametrize("owner_name", DOCUMENTED_MEMBERS)
def test_documented_members_exist(owner_name):
    owner = resolve_name(owner_name)
    member_names = set(dir(owner))
    for base_class in getattr(owner, "__mro__", ()):  # `dir` omits fields without a class value
        member_names.update(getattr(base_class, "__annotations__", ()))
    assert set(DOCUMENTED_MEMBERS[owner_name].split()) <= member_names


def test_import_registers_released_env_ids():
    importlib.import_module("autobid_env")
    assert {f"{name}-v0" for name in ENV_NAMES.split()} <= gym.registry.keys()
