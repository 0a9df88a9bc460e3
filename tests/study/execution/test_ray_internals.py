"""Ray still has, and still uses, each private part that we replace or read. Nothing here starts Ray."""

import inspect
import subprocess
import sys
from unittest.mock import Mock

import pytest
from ray._private import node, services, utils, worker
from ray.air._internal import usage
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune import tune
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.search.search_generator import SearchGenerator

from study.execution import ray_internals
from study.execution.ray_internals import start_up_overridden, tune_overridden


@pytest.mark.parametrize(
    ("overridden", "owner", "name", "caller", "call"),
    [
        (start_up_overridden, node.Node, "start_api_server", node.Node.start_head_processes, "self."),
        (start_up_overridden, node.Node, "start_monitor", node.Node.start_head_processes, "self."),
        (start_up_overridden, node.Node, "start_log_monitor", node.Node.start_ray_processes, "self."),
        (start_up_overridden, utils, "set_sigterm_handler", node, "ray._private.utils."),
        (start_up_overridden, utils, "set_sigterm_handler", worker, "ray._private.utils."),
        (start_up_overridden, services, "ConsolePopen", services.start_ray_process, "= "),
        (tune_overridden, RayActorManager, "_actor_task_failed", RayActorManager, "self."),
        (tune_overridden, usage, "tag_callbacks", tune, "air_usage."),
    ],
)
def test_ray_calls_what_we_replace(overridden, owner, name, caller, call):
    original = getattr(owner, name)
    assert f"{call}{name}(" in inspect.getsource(caller)
    with overridden():
        assert getattr(owner, name) is not original


def test_any_lost_task_counts_as_its_workers_death():
    manager, task, error = Mock(), Mock(), OutOfMemoryError("low on memory")
    with pytest.raises(RuntimeError, match="unexpected"):
        RayActorManager._actor_task_failed(manager, task, error)
    with tune_overridden():
        RayActorManager._actor_task_failed(manager, tracked_actor_task=task, exception=error)
    assert isinstance(task._on_error.call_args.args[1], RayActorError)


def test_tunes_actors_get_no_variables_of_their_own():
    assert "env_vars = DEFAULT_ENV_VARS" in inspect.getsource(class_cache)
    assert class_cache.DEFAULT_ENV_VARS
    with tune_overridden():
        assert not class_cache.DEFAULT_ENV_VARS


def test_tune_keeps_no_worker_once_reuse_is_off():
    controller = Mock()
    ray_internals.set_worker_reuse(controller, False)
    assert TuneController._maybe_cache_trial_actor(controller, Mock()) is False
    assert controller.mock_calls == []


@pytest.mark.parametrize("name", ["_stopped_trials", "_failed_trials", "_trials_to_cache", "_trial_metadata"])
def test_tune_keeps_finished_trials_where_we_drop_them(name):
    assert f"self.{name}:" in inspect.getsource(TuneController.__init__)
    controller = Mock(_trials=[])
    assert TuneController.get_trials(controller) is controller._trials


def test_a_trial_has_what_we_read():
    trial = Trial("stub", stub=True, experiment_tag="12_pack=x")
    trial.set_ray_actor(actor := Mock())
    assert ray_internals.worker_of(trial) is actor
    assert ray_internals.number_of(trial) == 12
    assert "str(self._counter), format_vars(" in inspect.getsource(SearchGenerator)
    assert isinstance(Trial.error_file, property)


def test_a_node_is_known_by_its_clusters_address(monkeypatch):
    monkeypatch.setattr(services, "find_gcs_addresses", lambda: {"127.0.0.1:6379"})
    assert ray_internals.is_a_ray_node()


def test_ray_is_not_imported_before_its_settings_are_made():
    code = "import sys, study.execution.local_ray, study.execution.ray_internals; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
