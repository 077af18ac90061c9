from concurrent.futures import ThreadPoolExecutor

from runtime.sessions import Code, Graph, Session, WorkerClient
from runtime.wire.pb.sessions_journal_pb2 import SessionDeleted
from runtime.worker.state import MACHINE
from tests.sessions.support import STREAM, fails, handles
from tests.support.commands import perdure
from tests.support.journals import events_of
from tests.support.waiting import wait_until


def test_a_session_that_nobody_calls_expires_and_one_with_a_live_client_does_not(
    servers, sqlite_journal
):
    worker = servers("worker", sqlite_journal, "--session-timeout", 4).start()
    with Session(worker.address) as live, WorkerClient(worker.address) as client:
        client.create_session("abandoned")
        wait_until(lambda: "abandoned" not in handles(client))
        assert handles(client) == [live.handle]
        worker.start()
        with fails(Code.ABORTED, "expired after 4 s"):
            client.get_session("abandoned")
    verdict = events_of(sqlite_journal, STREAM, MACHINE, SessionDeleted)[0]
    assert (verdict.handle, verdict.idle_seconds) == ("abandoned", 4)
    story = perdure("replay", "story", sqlite_journal, "session:abandoned").stdout
    assert "after 4 s with no call" in " ".join(story.split())


def test_a_session_does_not_expire_while_a_step_waits(servers, tmp_path):
    first = servers("worker", tmp_path / "0.db", "--session-timeout", 4).launch()
    second = servers("worker", tmp_path / "1.db").start()
    with (
        Session({"ps": [first.wait_ready().address, second.address]}) as session,
        WorkerClient(first.address) as client,
        session.step() as step,
        ThreadPoolExecutor() as pool,
    ):
        received = pool.submit(step.run, Graph("ps:0").receive("x", source="ps:1"))
        for member in session._cluster._members.values():
            member._closed.set()  # No keep-alive calls, as from a stock master.
        client.create_session("later")
        wait_until(lambda: "later" not in handles(client))
        step.run(Graph("ps:1").send(1.5, "x", to="ps:0"))
        assert received.result() == 1.5
