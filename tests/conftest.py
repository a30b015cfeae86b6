import pytest

from bindprobe.environments.python import interpreter
from support import MXNET


@pytest.fixture(scope="session")
def mxnet_python():
    """The interpreter of an environment with real MXNet 1.9.1."""
    return interpreter(MXNET)
