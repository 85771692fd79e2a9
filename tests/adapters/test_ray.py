"""Ray probes external addresses when it starts, so it runs in a loopback-only network namespace."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import platformdirs
import pytest

from tests.helpers.commands import run_autobid, run_autobid_process
from tests.helpers.paths import AUTOBID, ROOT

ISOLATION_COMMAND = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
START_CLUSTER_CODE = """
import ray
cluster = ray.init(num_cpus=2, include_dashboard=False, resources={"TPU": 0})
"""


@pytest.fixture
def run_with_ray(tmp_path):
    """Return a function that runs code with a new local cluster, and returns its output."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*ISOLATION_COMMAND, "true"]).returncode:
        pytest.skip("no network namespace can be made")

    def run(code):
        with tempfile.TemporaryDirectory() as temporary_directory:  # short, for Ray's socket paths
            Path(temporary_directory, "ray_bootstrap_config.yaml").write_text("{}")
            environment = {
                "NUMBA_CACHE_DIR": platformdirs.user_cache_dir("autobid-env"),
                **os.environ,
                "HOME": temporary_directory,
                "RAY_TMPDIR": temporary_directory,
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                "RAY_USAGE_STATS_ENABLED": "0",
            }
            command = [
                *ISOLATION_COMMAND,
                sys.executable,
                "-c",
                START_CLUSTER_CODE + textwrap.dedent(code),
            ]
            result = subprocess.run(
                command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600
            )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_cluster_matches_local_results_and_names_failures(run_with_ray, tmp_path):
    (tmp_path / "custom.py").write_text(
        "import os, sibling\n"
        "def bid(observations): print('hello'); return sibling.halve(observations[:, 0])\n"
        "def raises(observations): raise KeyError('oops')\n"
        "def crashes(observations): os._exit(9)\n"
    )
    (tmp_path / "sibling.py").write_text("def halve(x): return x / 2")
    small_args = ["--episodes", "50", "--set", "impressions=5000", "--json"]
    commands = [
        ["evaluate", "custom.py:bid", "random", "--set", "rivals=custom.py:bid", *small_args],
        ["tournament", "custom.py:bid", "random", *small_args],
        ["evaluate", "custom.py:raises", *small_args],
        ["evaluate", "custom.py:crashes", *small_args],
        ["collect", "custom.py:bid", "--out", "ray.parquet", *small_args],
    ]
    run_with_ray(f"""
        import json, subprocess
        ray_options = ["--ray", cluster.address_info["address"]]
        runs = [
            subprocess.run(
                [{str(AUTOBID)!r}, *command, *ray_options], capture_output=True, text=True
            )
            for command in {commands}
        ]
        with open("runs.json", "w") as file:
            json.dump([(run.returncode, run.stdout, run.stderr) for run in runs], file)
    """)
    runs = json.loads((tmp_path / "runs.json").read_text())
    run_autobid("collect", "custom.py:bid", "--out", "local.parquet", *small_args, cwd=tmp_path)
    assert (tmp_path / "ray.parquet").read_bytes() == (tmp_path / "local.parquet").read_bytes()
    for command, (_, output, errors) in zip(commands[:2], runs, strict=False):
        assert output == run_autobid(*command, cwd=tmp_path).stdout, errors
    for name, cause, (code, _, errors) in zip(
        ("raises", "crashes"), ("oops", "died"), runs[2:4], strict=True
    ):
        message = errors.partition("error: ")[2]
        assert code == 1
        assert all(part in message for part in (f"custom.py:{name}", "seeds", cause)), errors


def test_rllib_examples_train_and_checkpoints_evaluate(run_with_ray, tmp_path):
    examples = [str(ROOT / "examples" / f"rllib_{name}.py") for name in ("single", "multi")]
    output = run_with_ray(f"""
        import runpy
        for example in {examples}:
            runpy.run_path(example)["main"](iterations=2, episodes=2)
    """)
    assert output.count("iteration 2") == 2
    arguments = ["rllib-single", "rllib-multi", "--episodes", "4", "--no-oracle", "--json"]
    result = run_autobid_process("evaluate", *arguments, "--sweep", "action_base=4,9", cwd=tmp_path)
    means = [row["means"] for row in json.loads(result.stdout)]
    assert all(row_means["cost"] > 0 for row_means in means)
    assert means[:2] == means[2:]  # a checkpoint keeps its own scale of actions


def test_rllib_checkpoints_match_rllib_inference_or_are_refused(run_with_ray):
    output = run_with_ray("""
        from pathlib import Path
        import gymnasium as gym, numpy as np, pytest, torch
        from ray.rllib.algorithms import dqn, ppo, sac
        from ray.rllib.connectors.env_to_module import MeanStdFilter
        import autobid_env

        def save_checkpoint(config, name, env_id="AutoBid-v0", **keywords):
            config.environment(f"autobid_env:{env_id}")
            algorithm = config.env_runners(**{"num_env_runners": 0} | keywords).build_algo()
            algorithm.save_to_path(Path(name).resolve())
            module = algorithm.get_module() if not keywords else None
            algorithm.stop()
            return module

        def run_inference(name, module, env_id):
            observations = gym.make_vec(env_id, 3).reset(seed=0)[0] * 20
            actions = autobid_env.make_policy(name).act(observations, np.arange(3), {})
            return actions, module.forward_inference({"obs": torch.from_numpy(observations)})

        module = save_checkpoint(sac.SACConfig(), "sac")
        actions, outputs = run_inference("sac", module, "AutoBid-v0")
        mean = outputs["action_dist_inputs"].detach()[:, :1]
        distribution_class = module.get_exploration_action_dist_cls()
        expected = distribution_class(loc=mean, scale=torch.zeros_like(mean)).sample()
        np.testing.assert_allclose(actions, expected, atol=1e-6)

        module = save_checkpoint(dqn.DQNConfig(), "dqn", "AutoBid-Feed-v0")
        actions, outputs = run_inference("dqn", module, "AutoBid-Feed-v0")
        np.testing.assert_array_equal(actions, outputs["actions"])

        save_checkpoint(
            ppo.PPOConfig(),
            "filtered",
            num_env_runners=1,
            create_local_env_runner=False,
            env_to_module_connector=lambda env, spaces, device: MeanStdFilter(),
        )
        for path in ("filtered", "filtered/learner_group/learner/rl_module/default_policy"):
            with pytest.raises(ValueError, match="custom env_to_module_connector"):
                autobid_env.make_policy(path)
        print("verified")
    """)
    assert "verified" in output
