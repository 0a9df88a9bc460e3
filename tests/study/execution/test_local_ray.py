"""The product's own opt-outs, watched from outside with none of the test harness's in place."""

import ipaddress
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import joblib
import psutil
import pytest
import torch

from tests.study.commands import SMOKE, started

OPT_OUTS = ("RAY_", "MLFLOW_", "DO_NOT_TRACK", "AWS_EC2_METADATA", "CI", "PYTEST_", "XDG_")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """The folder that was HOME, every descendant's command and environment, and every address that they used."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a loopback-only network, as tools/offline makes")
    home = tmp_path_factory.mktemp("home")
    env = {key: value for key, value in os.environ.items() if not key.startswith(OPT_OUTS)} | {"HOME": str(home)}
    env["MPLCONFIGDIR"] = str(tmp_path_factory.mktemp("matplotlib"))
    processes, addresses = {}, set()
    with started("study.launch", *SMOKE, "--audit-size", 2, cwd=tmp_path_factory.mktemp("cwd"), env=env) as launcher:
        while launcher.poll() is None:
            with suppress(psutil.Error):
                for process in [root := psutil.Process(launcher.pid), *root.children(recursive=True)]:
                    processes.setdefault((process.pid, " ".join(process.cmdline())), process.environ())
                    addresses |= {end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end}
            time.sleep(0.05)
        assert launcher.returncode == 0, launcher.stderr.read()
    return home, processes, addresses


def environments(processes, word):
    return [env for (_, command), env in processes.items() if word in command and env]


def test_the_process_that_probes_cloud_metadata_never_starts(watched):
    _, processes, _ = watched
    assert environments(processes, "raylet")
    assert not [
        command for _, command in processes if "dashboard/dashboard.py" in command or "ray-dashboard" in command
    ]


def test_usage_reports_are_off(watched):
    _, processes, _ = watched
    assert {env.get("RAY_USAGE_STATS_ENABLED") for env in environments(processes, "gcs_server")} == {"0"}
    for word in ("study.tracking.mirror", "raylet"):
        assert {env.get("MLFLOW_DISABLE_TELEMETRY") for env in environments(processes, word)} == {"true"}


def test_ray_copies_no_working_directory_under_uv(watched):
    assert {env.get("RAY_ENABLE_UV_RUN_RUNTIME_ENV") for env in environments(watched[1], "gcs_server")} == {"0"}


def test_every_socket_is_on_loopback(watched):
    _, processes, addresses = watched
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses
    # With no other interface here, only this setting shows that Ray would not pick one elsewhere.
    assert {env.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") for env in environments(processes, "gcs_server")} == {"0"}


def test_nothing_is_left_in_home_or_in_rays_scratch_folder(watched):
    home, processes, _ = watched
    assert list(home.rglob("*")) == []  # MLflow leaves an id here in any process where its reports are on
    logs = {word[10:] for _, command in processes for word in command.split() if word.startswith("--log_dir=")}
    assert logs
    assert not any(Path(folder).parents[1].exists() for folder in logs)


def test_short_trials_use_every_worker_and_keep_them_through_the_confirm_stage(watched):
    _, processes, _ = watched
    workers = {pid for pid, command in processes if "Trainable" in command}
    assert len(workers) == min(torch.cuda.device_count() or joblib.cpu_count(), 12)
