import pytest

from tests.peers.tf_data.remote import TensorFlowProcess


@pytest.fixture(scope="package")
def shared_tensorflow():
    process = TensorFlowProcess()
    yield process
    process.kill()


@pytest.fixture
def tf_process(shared_tensorflow, servers):
    """Cleared before the test's servers go, so that its clients can say goodbye."""
    yield shared_tensorflow
    shared_tensorflow.reset()


@pytest.fixture
def victim():
    """A process for a stock worker that the test will kill."""
    process = TensorFlowProcess()
    yield process
    process.kill()
