"""Trajectory files that release 0.1.0 wrote open with current names and the same actions."""

import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from autobid_env import data, make_policy
from autobid_env.base import plugins
from autobid_env.base.migrations import migrate_policy_spec
from autobid_env.base.registry import POLICIES
from tests.helpers.paths import FIXTURES

HEURISTICS_PATH = FIXTURES / "formats/trajectories-1-heuristics.parquet"
CONSTRAINTS_PATH = FIXTURES / "formats/trajectories-1-constraints.parquet"
AGENT_PATH = FIXTURES / "formats/trajectories-1-agent.parquet"


def test_policy_specs_are_renamed_in_metadata_and_column():
    file = data.read_trajectories(HEURISTICS_PATH)
    config, pacer = file.metadata["config"], "pacer:initial_ratio=1.1,max_ratio=1.5"
    assert config["rivals"] == [
        "online-lp:ema_window=0.5,max_step_ratio=1.2",
        "pid:initial_ratio=0.9",
    ]
    assert config["logger"] == "pacer:cpa_slack_gain=0.2"
    assert file.metadata["policies"] == [pacer, "constant"]
    names = {"pacer:start=1.1,ceiling=1.5": pacer, "constant": "constant"}
    expected = [names[name] for name in pq.read_table(HEURISTICS_PATH)["policy"].to_pylist()]
    assert file["policy"].tolist() == expected
    parts = list(data.iter_trajectories(HEURISTICS_PATH, rows=2))
    assert [name for part in parts for name in part["policy"]] == expected
    assert parts[0].metadata == file.metadata


@pytest.mark.parametrize("path", [HEURISTICS_PATH, CONSTRAINTS_PATH], ids=lambda path: path.stem)
def test_migrated_metadata_reproduces_the_file(path, tmp_path):
    stored = data.read_trajectories(path)
    metadata, output_path = stored.metadata, tmp_path / "out.parquet"
    episode_count = len(metadata["seeds"])
    data.collect(
        metadata["policies"], output_path, metadata["env"], episode_count, **metadata["config"]
    )
    collected = data.read_trajectories(output_path)
    assert collected.metadata["action_codec"] == metadata["action_codec"]
    assert collected["policy"].tolist() == stored["policy"].tolist()
    for name in stored.columns.keys() - {"policy"}:
        np.testing.assert_allclose(collected[name], stored[name], rtol=1e-5, atol=1e-7)


def test_multi_constraint_actions_match_the_release():
    expected = [
        [-0.899704, 0.366952, 0.366952],
        [0.020863, 0.230895, 0.18741],
        [1, 0.007041, 0.004251],
    ]
    actions = data.read_trajectories(CONSTRAINTS_PATH).actions()
    np.testing.assert_allclose(actions, expected, atol=1e-6)


def test_agent_settings_are_renamed():
    file = data.read_trajectories(AGENT_PATH)
    assert file.metadata["config"]["rivals"] == "gas:num_candidates=4"
    assert set(file["policy"]) == set(file.metadata["policies"]) == {"gas:num_candidates=3"}
    pytest.importorskip("torch")
    assert make_policy(file.metadata["policies"][0]).name == "gas:num_candidates=3"


def test_agent_settings_are_renamed_without_torch():
    code = (
        "import sys; sys.modules['torch'] = None; from autobid_env import data;"
        "print(data.read_trajectories(sys.argv[1])['policy'][0])"
    )
    output = subprocess.check_output([sys.executable, "-c", code, AGENT_PATH], text=True)
    assert output == "gas:num_candidates=3\n"


def test_current_setting_names_are_never_renamed():
    """New files have the same format version, so they pass through the migration too."""
    pytest.importorskip("torch")
    agents = plugins.get_entry_points(plugins.AGENTS)
    config_classes = POLICIES | {name: plugins.load_agent_class(name) for name in agents}
    for name, config_class in config_classes.items():
        spec = f"{name}:" + ",".join(f"{field}=1" for field in config_class.model_fields)
        assert migrate_policy_spec(spec) == spec
