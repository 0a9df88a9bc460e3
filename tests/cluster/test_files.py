"""The cluster files, offline, and what is refused before any cluster is reached."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from study.execution import nodes
from study.execution.workers import Workers
from tests.study.commands import SMOKE, run

ROOT = Path(__file__).parents[2]
AWS, LOCAL = (yaml.safe_load((ROOT / name).read_text()) for name in ("cluster.yaml", "cluster-local.yaml"))


@pytest.mark.parametrize("config", [AWS, LOCAL], ids=["aws", "local"])
def test_rays_schema_accepts_it_and_no_default_of_rays_is_left_to_apply(config):
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepared := prepare_config(yaml.safe_load(yaml.safe_dump(config))))
    commands = str({key: value for key, value in prepared.items() if key.endswith("commands")})
    assert "0.0.0.0" not in commands
    assert "ray-wheels" not in commands
    assert prepared["auth_mode"] == "token"
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_aws_nodes_are_set_up_as_the_tested_ones_are():
    for key in ("file_mounts", "setup_commands", "head_start_ray_commands", "worker_start_ray_commands"):
        assert str(AWS[key]) == str(LOCAL[key]).replace("RAY_enable_autoscaler_v2=0 ", "")


@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        (["--cluster", ROOT / "cluster.yaml"], {}, "still says FILL-IN"),
        (["--cluster", "absent.yaml"], {}, "cannot read absent.yaml"),
        ([], {"RAY_ADDRESS": "127.0.0.1:1"}, "RAY_ADDRESS=127.0.0.1:1"),
        ([], {"RAY_ADDRESS": "http://127.0.0.1:1"}, "a cluster that this machine is a node of"),
        (["--gpus", 1], {"CUDA_VISIBLE_DEVICES": ""}, "this machine has no GPU"),
    ],
)
def test_refusals(tmp_path, args, env, expected):
    refused = run("launch", *SMOKE, *args, cwd=tmp_path, env=env)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1), refused.stderr
    assert expected in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_the_install_command_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['boto3'] = None")
    refused = run("fetch", "--cluster", "cluster.yaml", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert f"-m pip install '{ROOT}[cluster]'" in refused.stderr


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_a_head_that_does_not_answer_is_named_and_json_still_comes(tmp_path):
    # The proxy command stands in for the connection, so nothing is dialled.
    auth = {"ssh_user": "me", "ssh_proxy_command": "false"}
    provider = {"type": "local", "head_ip": "127.0.0.1", "worker_ips": []}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(LOCAL | {"auth": auth, "provider": provider}))
    failed = run("launch", "sweep_rho", "--cluster", "mine.yaml", "--json", cwd=tmp_path)
    assert (failed.returncode, json.loads(failed.stdout)["best"]) == (1, None)
    assert failed.stderr.startswith("error: ssh to me@127.0.0.1 failed")


@pytest.mark.parametrize(("file", "cores", "expected"), [("cluster.yaml", 0, 16), ("absent", 12, 12), ("absent", 0, 4)])
def test_a_race_plans_for_the_workers_that_a_cluster_has_or_declares(monkeypatch, file, cores, expected):
    monkeypatch.setattr(nodes, "CLUSTER_FILE", str(ROOT / file))
    monkeypatch.setattr(nodes.Cluster, "_nodes", staticmethod(lambda: [{"CPU": cores}]))
    cluster = nodes.Cluster.__new__(nodes.Cluster)  # It joins no Ray.
    Workers.__init__(cluster, [], gpu_share=0.25, gpus=None)
    cluster.limit_to(1000)
    assert cluster.expected == expected
