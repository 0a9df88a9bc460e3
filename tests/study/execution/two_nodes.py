"""Prints the address of a Ray cluster whose head trains nothing, and keeps it until the input is closed.

It is a process of its own, since one that has held Ray's client cannot safely fork, as planning does.
"""

import os
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

scratch = os.environ["RAY_TMPDIR"]
Path(scratch, "ray").mkdir()  # Ray notes the cluster's address there.
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, "temp_dir": scratch})
try:
    cluster.add_node(num_cpus=3)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
