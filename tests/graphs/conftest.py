import pytest

from runtime.sessions import Session, WorkerClient
from tests.graphs.support import StockCaller
from tests.sessions.conftest import shared_server

__all__ = ["shared_server"]


@pytest.fixture
def session(shared_server):
    """On a real worker that has no variables."""
    with Session(shared_server.address) as session:
        yield session
    with WorkerClient(shared_server.address) as client:
        client.clear_variables()


@pytest.fixture
def caller(shared_server):
    with StockCaller(shared_server.address) as caller:
        yield caller
