"""Scaling up from no GPU workers, on Ray's fake provider with the node types of cluster.yaml."""

import re
from pathlib import Path

import pytest
import yaml

from tests.study.commands import SWEEPS, launch

pytestmark = pytest.mark.cluster


def test_pending_trials_bring_gpu_nodes_and_share_them(on_the_laptop, tmp_path):
    from ray.autoscaler._private.fake_multi_node import node_provider
    from ray.autoscaler._private.util import prepare_config
    from ray.cluster_utils import AutoscalingCluster

    config = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())
    head, gpu = (config["available_node_types"][name] | {"node_config": {}} for name in ("head", "gpu"))
    gpu |= {"max_workers": 2, "resources": gpu["resources"] | {"CPU": 2}}

    class Fake(AutoscalingCluster):
        # Ray's wheel leaves out the fake provider's defaults, so it is named as an external one, which has none.
        def _generate_config(self, *_, **__):
            provider = {"type": "external", "module": f"{node_provider.__name__}.FakeMultiNodeProvider"}
            provider |= {"head_node_id": node_provider.FAKE_HEAD_NODE_ID, "launch_multiple": True}
            provider |= dict.fromkeys(
                ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True
            )
            lists = {key: [] for key in prepare_config(config) if key.endswith("_commands")}
            types = {"ray.head.default": head | {"max_workers": 0}, "gpu": gpu}
            nodes = {"available_node_types": types, "head_node_type": "ray.head.default", "file_mounts": {}}
            return prepare_config(config) | lists | nodes | {"provider": provider, "auth": {}}

    cluster = Fake(dict(head["resources"]), {}, autoscaler_v2=True)
    (on_the_head := Path.home() / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))  # as `ray up` does
    cluster.start()
    try:
        study = launch(
            SWEEPS / "paced.py",
            "--no-confirm",
            "--budget",
            12,
            "--set",
            "epochs=12",
            cwd=tmp_path,
            env={"RAY_ADDRESS": "auto"},
        )
    finally:
        cluster.shutdown()
        on_the_head.unlink()
    assert "hardware   a Ray cluster of 1 node, 0 CPU cores and 0 GPUs; a worker takes 0.25 of a GPU" in study.stderr
    assert re.search(r"Now on a Ray cluster of 3 nodes, 4 CPU cores and 2 GPUs", study.stderr)
    assert {row["state"] for row in study.rows} == {"complete"}
    records = study.ledger.records
    assert max(sum(r.started_ms <= s.started_ms < r.ended_ms for r in records) for s in records) == 4
