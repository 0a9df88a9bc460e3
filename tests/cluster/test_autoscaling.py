"""Scaling up from no GPU workers, on Ray's fake provider with the node types of cluster.yaml."""

import re
from pathlib import Path

import pytest
import yaml

from tests.study.commands import SWEEPS, launch

pytestmark = pytest.mark.cluster


def test_pending_trials_bring_gpu_nodes_and_share_them(on_the_laptop, tmp_path):
    from ray.cluster_utils import AutoscalingCluster

    types = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())["available_node_types"]
    gpu = types["gpu"] | {"node_config": {}, "max_workers": 2, "resources": types["gpu"]["resources"] | {"CPU": 2}}
    cluster = AutoscalingCluster(types["head"]["resources"], {"gpu": gpu}, autoscaler_v2=True)
    cluster.start()
    try:
        study = launch(SWEEPS / "paced.py", "--no-confirm", cwd=tmp_path, env={"RAY_ADDRESS": "auto"})
    finally:
        cluster.shutdown()
    assert "hardware   a Ray cluster of 1 node, 0 CPU cores and 0 GPUs; a worker takes 0.25 of a GPU" in study.stderr
    assert re.search(r"Now on a Ray cluster of 3 nodes, 4 CPU cores and 2 GPUs", study.stderr)
    assert {row["state"] for row in study.rows} == {"complete"}
    records = study.ledger.records
    assert max(sum(r.started_ms <= s.started_ms < r.ended_ms for r in records) for s in records) == 4
