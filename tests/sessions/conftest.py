import pytest

from runtime.processes import ServerProcess
from runtime.sessions import WorkerClient


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worker")
    arguments = ["worker", "--journal", str(folder / "journal.db")]
    with ServerProcess(arguments, log=folder / "worker.log").start() as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def worker(shared_server):
    """A client of a real worker that has no sessions and no cluster."""
    with WorkerClient(shared_server.address) as client:
        yield client
        for session in client.list_sessions():
            client.delete_session(session.handle)
        client.reset_defaults(cluster=None, job="worker")
        client.set_logging(False)
