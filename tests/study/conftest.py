import pytest

from tests.study.commands import SMOKE, launch


@pytest.fixture(scope="session")
def smoke(tmp_path_factory, own_environment):
    """A finished smoke study, in a folder whose name needs quoting in shells and in URIs. Tests must not change it."""
    return launch(*SMOKE, cwd=tmp_path_factory.mktemp("it's 100% é?#"))
