import socket

import pytest


@pytest.fixture(scope="session")
def on_the_laptop():
    """`ray stop` kills by name, so these tests run only where tools/two-hosts has given them processes of their own."""
    if socket.gethostname() != "laptop" or socket.gethostbyname("head") != "10.77.0.11":
        pytest.skip("run `make test-cluster`")
