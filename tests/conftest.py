import pytest
import torch
from hypothesis import settings

import trainables.methods  # noqa: F401  (registers the built-in methods)
from trainables.data.named import load_data
from trainables.method import METHODS

torch.set_num_threads(1)  # as in a worker
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test reads or writes the user's store, data or tracking server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("STUDY_STORE", "STUDY_SCALE", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        patch.setenv("STUDY_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("LOKY_MAX_CPU_COUNT", "2")  # on more cores, a study would end before a test could interrupt it
        yield


@pytest.fixture(scope="session")
def digits(own_environment):
    return load_data("digits", {"train_size": 1000, "val_size": 200, "test_size": 200})


@pytest.fixture(scope="module", autouse=True)
def own_methods():
    """Defining a method registers it, so one file's would otherwise be known to whichever file runs next."""
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


@pytest.fixture(autouse=True)
def denormals_restored():
    """A dry run times steps as a worker takes them, which would break the property-based tests that follow."""
    yield
    torch.set_flush_denormal(False)
