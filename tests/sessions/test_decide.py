"""Events, limits, and requests that our own client would never send."""

import pytest

from runtime.sessions import Code
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb.core_pb2 import ClusterDef, JobDef, ServerDef
from runtime.worker import decide
from runtime.worker.state import (
    REMEMBERED_ENDINGS,
    REMEMBERED_IDLE_MASTERS,
    REMEMBERED_INCARNATIONS,
)
from tests.sessions.support import PureWorker, fails


@pytest.fixture
def pure():
    return PureWorker()


def test_a_collection_is_its_own_event_and_concerns_each_session(pure):
    pure.create("b", "m", 1)
    pure.create("a", "m", 1)
    collected, created = pure.create("c", "m", 2)
    assert collected == pb.SessionsCollected(
        master_task="m", handles=["a", "b"], old_incarnation=1, new_incarnation=2
    )
    assert created.session.handle == "c"
    assert pure.records[-2].subject_list() == ["session:a", "session:b", "master:m"]


def test_a_request_that_changes_nothing_journals_nothing(pure):
    pure.create("s")
    assert pure.create("s") == []
    assert pure.delete("other") == []
    assert pure.run(decide.update_session, ours.UpdateSessionRequest(handle="s")) == []
    assert pure.run(decide.reset_defaults, ours.ResetDefaultsRequest()) == []


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ([JobDef(name="", tasks={0: "a:1"})], "not a job name"),
        ([JobDef(name="ps", tasks={-1: "a:1"})], "cannot have a task -1"),
        ([JobDef(name="ps", tasks={0: ""})], "HOST:PORT"),
        ([JobDef(name="ps", tasks={0: "a:1"})] * 2, "twice"),
    ],
)
def test_a_malformed_cluster_on_the_wire_is_an_invalid_argument(pure, jobs, cause):
    with fails(Code.INVALID_ARGUMENT, cause):
        pure.create("s", server_def=ServerDef(cluster=ClusterDef(job=jobs), job_name="ps"))


def test_only_recent_endings_are_remembered(pure):
    for number in range(REMEMBERED_ENDINGS + 1):
        pure.create(str(number))
        pure.delete(str(number))
    with fails(Code.ABORTED, "is unknown"):
        decide.find_session(pure.state, "0")
    with fails(Code.ABORTED, "was deleted"):
        decide.find_session(pure.state, "1")


def test_only_recent_incarnations_are_refused(pure):
    for incarnation in range(REMEMBERED_INCARNATIONS + 2):
        pure.create("s", "m", incarnation)
    with fails(Code.FAILED_PRECONDITION, "was replaced"):
        pure.create("s", "m", 1)
    assert pure.create("s", "m", 0)


def test_idle_masters_are_forgotten_and_one_with_a_session_never(pure):
    pure.create("kept", "oldest", 1)
    for number in range(REMEMBERED_IDLE_MASTERS + 100):
        pure.create("s", f"m{number}", 1)
        pure.delete("s")
    assert len(pure.state.masters) == REMEMBERED_IDLE_MASTERS + 2
    assert pure.create("new", "oldest", 2)[0].handles == ["kept"]


def test_a_full_worker_still_admits_a_restarted_master(pure, monkeypatch):
    monkeypatch.setattr(decide, "MAX_SESSIONS", 2)
    pure.create("a", "m", 1)
    pure.create("b")
    with fails(Code.RESOURCE_EXHAUSTED, "at most 2 sessions"):
        pure.create("c")
    pure.create("c", "m", 2)
    assert set(pure.state.sessions) == {"b", "c"}


def test_neither_a_create_nor_an_update_passes_the_limit_in_bytes(pure, monkeypatch):
    monkeypatch.setattr(decide, "MAX_SESSION_BYTES", 1000)
    cluster = ClusterDef(job=[JobDef(name="ps", tasks=dict.fromkeys(range(100), "a:1"))])
    pure.create("small")
    with fails(Code.RESOURCE_EXHAUSTED, "1,000 bytes"):
        pure.create("large", server_def=ServerDef(cluster=cluster, job_name="ps"))
    with fails(Code.RESOURCE_EXHAUSTED, "1,000 bytes"):
        pure.run(decide.update_session, ours.UpdateSessionRequest(handle="small", cluster=cluster))


def test_a_page_holds_a_bounded_number_of_sessions(pure):
    for number in range(decide.PAGE_SESSIONS + 1):
        pure.create(f"{number:05}")
    first = decide.list_sessions(pure.state, ours.ListSessionsRequest())
    after = first.sessions[-1].session.handle
    second = decide.list_sessions(pure.state, ours.ListSessionsRequest(after=after))
    assert (len(first.sessions), first.more) == (decide.PAGE_SESSIONS, True)
    assert (len(second.sessions), second.more) == (1, False)
