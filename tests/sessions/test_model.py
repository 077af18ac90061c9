"""Live state, replay, and a snapshot plus its tail agree with each other and with a plain model."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from eventstore.replica import Replica
from runtime.cluster.spec import ClusterSpec
from runtime.sessions import Code
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import DeviceAttributes, ServerDef
from runtime.worker import decide
from runtime.worker.state import MACHINE
from tests.sessions.support import PureWorker, cpu, fails, task

HANDLES = st.sampled_from("abcd")
INDICES = st.integers(0, 3)
MEMBERS = st.sets(INDICES)  # The tasks of job "t" in a cluster.
DEVICES = st.dictionaries(INDICES, st.integers(1, 2))  # From task index to incarnation.


def cluster_of(members):
    """A cluster in which the worker is always the one ps, or no cluster at all."""
    jobs = {"t": dict.fromkeys(members, "host:1"), "ps": ["host:2"]} if members else {}
    return ClusterSpec.from_jobs(jobs).to_def()


def attributes(devices):
    return [DeviceAttributes(name=cpu("t", i), incarnation=n) for i, n in devices.items()]


class Sessions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.worker = PureWorker()
        self.sessions, self.fates, self.incarnations = {}, {}, {}
        self.default_members, self.logging = set(), False
        self.snapshot()

    @rule(
        handle=HANDLES,
        master=st.sampled_from(["", "m", "n"]),
        incarnation=st.integers(-1, 3),
        members=MEMBERS,
        devices=DEVICES,
    )
    def create(self, handle, master, incarnation, members, devices):
        fields = {
            "server_def": ServerDef(cluster=cluster_of(members), job_name="ps"),
            "cluster_device_attributes": attributes(devices),
        }
        history = self.incarnations.setdefault(master, [])
        if incarnation in history[:-1]:
            with fails(Code.FAILED_PRECONDITION, "was replaced"):
                self.worker.create(handle, master, incarnation, **fields)
            return
        self.worker.create(handle, master, incarnation, **fields)
        # A master becomes known with its first session, not with a create that changed nothing.
        if master and incarnation not in history and (history or handle not in self.sessions):
            history.append(incarnation)
            for old in [h for h, session in self.sessions.items() if session["master"] == master]:
                del self.sessions[old]
                self.fates[old] = f"collected when its master '{master}'"
        self.sessions.setdefault(handle, {"master": master, "members": members, "devices": devices})

    @rule(handle=HANDLES, members=MEMBERS, devices=DEVICES)
    def update(self, handle, members, devices):
        request = ours.UpdateSessionRequest(
            handle=handle, cluster=cluster_of(members), remote_devices=attributes(devices)
        )
        if handle not in self.sessions:
            with fails(Code.INVALID_ARGUMENT, "cannot update"):
                self.worker.run(decide.update_session, request)
            return
        self.worker.run(decide.update_session, request)
        session, present = self.sessions[handle], members or self.default_members
        known = session["devices"] | devices
        session.update(members=members, devices={i: known[i] for i in known if i in present})

    @rule(handle=HANDLES)
    def delete(self, handle):
        self.worker.delete(handle)
        if self.sessions.pop(handle, None):
            self.fates[handle] = "was deleted"

    @rule(members=MEMBERS)
    def reset(self, members):
        server = ServerDef(cluster=cluster_of(members), job_name="ps")
        self.worker.run(decide.reset_defaults, ours.ResetDefaultsRequest(server_def=server))
        self.default_members = members

    @rule(on=st.booleans())
    def switch_logging(self, on):
        request = stock.LoggingRequest(enable_rpc_logging=on, disable_rpc_logging=not on)
        self.worker.run(decide.switch_logging, request)
        self.logging = on

    @rule()
    def snapshot(self):
        self.head, self.parts = self.worker.replica.head, self.worker.replica.capture()
        self.saved = None

    @rule()
    def restart_from_the_snapshot(self):
        # Written only now, as the host's other thread may, after further events were applied.
        self.saved = self.saved or [part.SerializeToString() for part in self.parts]
        restored = Replica.restore(MACHINE, self.head, iter(self.saved))
        restored.replay(self.worker.records[self.head.position :])
        self.assert_same_as_live(restored)
        self.worker.replica = restored

    @invariant()
    def replay_gives_the_live_state(self):
        replayed = Replica.empty(MACHINE, "identity")
        replayed.replay(self.worker.records)
        self.assert_same_as_live(replayed)

    @invariant()
    def look_ups_agree_with_the_model(self):
        for handle in "abcd":
            request = ours.LookUpSessionRequest(handle=handle)
            if (expected := self.sessions.get(handle)) is None:
                with fails(Code.ABORTED, self.fates.get(handle, "is unknown")):
                    decide.look_up_session(self.worker.state, request)
                continue
            view = decide.look_up_session(self.worker.state, request)
            members = expected["members"] or self.default_members
            assert set(view.session.peers) - {task("ps", 0)} == {task("t", i) for i in members}
            devices = dict(sorted(expected["devices"].items()))
            assert view.session.remote_devices == attributes(devices)
            assert (view.session.master_task, view.logging) == (expected["master"], self.logging)

    def assert_same_as_live(self, other):
        assert other.state == self.worker.state
        assert list(other.capture()) == list(self.worker.replica.capture())


TestSessions = Sessions.TestCase
