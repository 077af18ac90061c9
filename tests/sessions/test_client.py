"""What a user of `runtime.sessions` sees of a real worker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime.sessions import Code, Device, WorkerClient
from runtime.worker.decide import WORKER_POSSIBLY_RESTARTED
from tests.sessions.support import cpu, fails, handles, task

CLUSTER = {"ps": {3: "a:1"}, "trainer": ["b:2", "c:3"]}


@pytest.fixture
def master(request):
    """Arguments that name an incarnation of a master task which no other test uses."""
    return lambda incarnation, name="": {
        "master_task": f"{request.node.name}{name}",
        "master_incarnation": incarnation,
    }


def remote(index, incarnation):
    return Device(name=cpu("trainer", index), incarnation=incarnation)


def test_a_plain_session_takes_everything_from_the_worker(worker):
    worker.create_session("s")
    session = worker.get_session("s")
    assert (session.worker_name, session.peers) == (task("worker", 0), {})
    assert (session.borrows_devices, session.isolated, session.master_task) == (True, False, None)
    assert session.devices == worker.devices()
    assert [device.name for device in session.devices] == [cpu("worker", 0)]


def test_creating_an_existing_handle_changes_nothing(worker):
    worker.create_session("s")
    before = worker.get_session("s")
    worker.create_session("s", cluster=CLUSTER, job="ps", task=3, isolated=True)
    assert worker.list_sessions() == [before]


def test_a_propagated_cluster_gives_a_session_its_own_name_peers_and_devices(worker):
    worker.create_session("s", cluster=CLUSTER, job="ps", task=3, remote_devices=[remote(1, 9)])
    session = worker.get_session("s")
    assert session.worker_name == task("ps", 3)
    assert session.peers == {
        task("ps", 3): "a:1",
        task("trainer", 0): "b:2",
        task("trainer", 1): "c:3",
    }
    (device,) = session.devices
    assert (device.name, device.incarnation) == (cpu("ps", 3), worker.devices()[0].incarnation)
    assert not session.borrows_devices
    assert session.remote_devices == (remote(1, 9),)
    assert worker.get_session("").peers == {}


def test_an_isolated_session_does_not_borrow_devices(worker):
    worker.create_session("s", isolated=True)
    session = worker.get_session("s")
    assert (session.isolated, session.borrows_devices) == (True, False)


def test_a_reset_reaches_the_sessions_that_have_no_cluster_of_their_own(worker):
    worker.create_session("follows")
    worker.create_session("own", cluster={"x": ["x:1"]}, job="x")
    worker.reset_defaults(cluster={"ps": ["p:1"]}, job="ps")
    worker.create_session("later")
    assert {s.handle: (s.worker_name, s.peers) for s in worker.list_sessions()} == {
        "follows": (task("worker", 0), {task("ps", 0): "p:1"}),
        "later": (task("ps", 0), {task("ps", 0): "p:1"}),
        "own": (task("x", 0), {task("x", 0): "x:1"}),
    }
    assert worker.devices()[0].name == cpu("ps", 0)
    with fails(Code.INVALID_ARGUMENT, "the cluster has no /job:ps"):
        worker.reset_defaults(cluster={"other": ["o:1"]})


def test_a_new_incarnation_collects_its_masters_sessions_and_no_others(worker, master):
    worker.create_session("old-1", **master(1))
    worker.create_session("old-2", **master(1))
    worker.create_session("other", **master(1, "-other"))
    worker.create_session("nobody's")
    worker.create_session("new", **master(2))
    assert handles(worker) == ["new", "nobody's", "other"]


def test_a_new_incarnation_may_reuse_a_handle(worker, master):
    worker.create_session("s", **master(1))
    worker.create_session("s", isolated=True, **master(2))
    session = worker.get_session("s")
    assert (session.master_incarnation, session.isolated) == (2, True)


def test_collection_comes_before_the_look_for_an_existing_handle(worker, master):
    worker.create_session("taken")
    worker.create_session("old", **master(1))
    worker.create_session("taken", **master(2))
    assert [(s.handle, s.master_task) for s in worker.list_sessions()] == [("taken", None)]


def test_an_invalid_create_collects_nothing(worker, master):
    worker.create_session("s", **master(1))
    with fails(Code.INVALID_ARGUMENT, "handle is empty"):
        worker.create_session("", **master(2))
    assert handles(worker) == ["s"]


def test_a_handle_that_another_master_reused_is_not_collected_with_the_first(worker, master):
    worker.create_session("s", **master(1))
    worker.delete_session("s")
    worker.create_session("s", **master(1, "-other"))
    worker.create_session("t", **master(2))
    assert handles(worker) == ["s", "t"]


@pytest.mark.parametrize("left_a_session", [True, False])
def test_a_late_create_cannot_collect_its_successor(worker, master, left_a_session):
    worker.create_session("old", **master(1))
    if not left_a_session:
        worker.delete_session("old")
    worker.create_session("new", **master(2))
    with fails(Code.FAILED_PRECONDITION, "incarnation 1 .* replaced by incarnation 2"):
        worker.create_session("late", **master(1))
    assert handles(worker) == ["new"]


def test_an_incarnation_is_the_same_signed_or_unsigned(worker, master):
    worker.create_session("a", **master(-1))
    worker.create_session("b", **master(2**64 - 1))
    assert [s.master_incarnation for s in worker.list_sessions()] == [2**64 - 1] * 2


def test_a_missing_session_says_what_became_of_it(worker, master):
    worker.create_session("deleted")
    worker.create_session("collected", **master(1))
    worker.create_session("new", **master(2))
    for handle in ("deleted", "deleted", "never"):
        worker.delete_session(handle)
    for handle, fate in [
        ("deleted", "was deleted"),
        ("collected", f"was collected when its master '{master(1)['master_task']}' restarted"),
        ("never", "is unknown"),
    ]:
        with fails(Code.ABORTED, fate) as caught:
            worker.get_session(handle)
        assert caught.value.payloads == {WORKER_POSSIBLY_RESTARTED: b""}


def test_the_default_session_cannot_be_deleted(worker):
    worker.delete_session("")
    assert worker.get_session("").devices == worker.devices()
    assert handles(worker) == []


def test_an_update_adds_replaces_keeps_and_removes_remote_devices(worker):
    before = {"trainer": ["a:0", "a:1", "a:2"], "ps": ["p:1"]}
    devices = [remote(0, 10), remote(1, 11), remote(2, 12)]
    worker.create_session("s", cluster=before, job="ps", remote_devices=devices)
    after = {"trainer": {0: "a:0", 1: "moved:1", 3: "a:3"}, "ps": ["p:1"]}
    worker.update_session("s", cluster=after, remote_devices=[remote(1, 21), remote(3, 13)])
    session = worker.get_session("s")
    assert session.remote_devices == (remote(0, 10), remote(1, 21), remote(3, 13))
    assert list(session.peers.values()) == ["p:1", "a:0", "moved:1", "a:3"]


def test_an_update_works_on_a_session_that_began_with_no_remote_devices(worker):
    worker.create_session("s")
    short_name = Device(name="/job:trainer/task:1/CPU:0", incarnation=5)
    worker.update_session("s", cluster=CLUSTER, remote_devices=[short_name])
    assert worker.get_session("s").remote_devices == (remote(1, 5),)
    worker.update_session("s", cluster=None)
    session = worker.get_session("s")
    assert (session.remote_devices, session.peers) == ((), {})


@pytest.mark.parametrize(("handle", "cause"), [("", "is empty"), ("nowhere", "is unknown")])
def test_an_update_needs_a_session(worker, handle, cause):
    with fails(Code.INVALID_ARGUMENT, cause):
        worker.update_session(handle, cluster=CLUSTER)


def test_logging_applies_to_present_and_future_sessions(worker):
    worker.create_session("present")
    worker.set_logging(True)
    worker.create_session("future")
    assert [session.logging for session in worker.list_sessions()] == [True, True]
    worker.set_logging(False)
    assert [session.logging for session in worker.list_sessions()] == [False, False]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster": CLUSTER}, "`cluster` and `job` go together"),
        ({"cluster": CLUSTER, "job": "ps"}, r"has the tasks \[3\]"),
        ({"cluster": {"ps": "a:1"}, "job": "ps"}, "Give a list of addresses"),
        ({"master_task": "m"}, "`master_incarnation` go together"),
        ({"master_task": "m", "master_incarnation": 2**64}, "does not fit in 64 bits"),
        ({"master_task": "m" * 2000, "master_incarnation": 1}, "the limit is 1,024"),
        ({"remote_devices": [Device(name="CPU:0", incarnation=1)]}, "not a full device name"),
        ({"remote_devices": [remote(0, 1), remote(0, 2)]}, "listed twice"),
    ],
)
def test_a_malformed_create_names_its_fault(worker, options, cause):
    with fails(Code.INVALID_ARGUMENT, cause):
        worker.create_session("s", **options)
    assert handles(worker) == []


def test_a_listing_spans_pages_and_threads_share_a_client(worker):
    cluster = {"ps": [f"{'h' * 200}:{port}" for port in range(1000)]}
    names = [f"s{number:02}" for number in range(25)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: worker.create_session(name, cluster=cluster, job="ps"), names))
    assert handles(worker) == names


def test_a_worker_that_stays_away_is_named(servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    server.kill()
    client = WorkerClient(server.address, timeout=0.2)
    with client, fails(Code.UNAVAILABLE, f"the worker at {server.address}"):
        client.devices()
