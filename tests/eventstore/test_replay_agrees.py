"""Live state, replayed state and snapshot-plus-tail agree, whatever happens in whatever order."""

import asyncio
import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from eventstore import replies
from eventstore.errors import DiskFullError
from eventstore.history import snapshots
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.hosting import host as host_module
from eventstore.hosting.host import Host
from eventstore.replica import Replica
from eventstore.replies import RequestId
from eventstore.status import REQUEST_FORGOTTEN, Code, StatusError
from tests.eventstore.hosting import GatedStore, note, refused, retrying
from tests.eventstore.notebook import NOTEBOOK, Count, TornOut, Written, copy, tear_out, write

pages = st.sampled_from("abc")
requests = st.one_of(
    st.builds(Written, page=pages, line=st.text("xyé\0", max_size=20)),
    st.builds(TornOut, page=pages),
)


class Journaled(RuleBasedStateMachine):
    def __init__(self, database, stream):
        super().__init__()
        self.reader = StreamReader(database, stream)
        self.run = (runner := asyncio.Runner()).run
        self.close = runner.close
        self.host = None
        self.model = {}
        self.answers = {}
        self.clients = []
        self.sequences = itertools.count()
        self.live = {}  # By position: the live state, with its table of replies.
        self.replayed = None  # Follows every event from the first, and never sees a snapshot.

    @initialize(retain_bytes=st.sampled_from([1, 5000, 10**9]))
    def start(self, retain_bytes):
        self.retain_bytes = retain_bytes
        self.store = GatedStore(self.reader.database, self.reader.name, retain_bytes=retain_bytes)
        self.host = Host(NOTEBOOK, self.store, snapshot_floor_bytes=700)
        self.run(self.host.start())
        self.replayed = self.replayed or Replica.empty(NOTEBOOK, self.host.identity)

    def teardown(self):
        if self.host is not None:
            self.run(self.host.stop())
            assert verify(self.reader, NOTEBOOK).damage == []
        self.close()

    @rule()
    def restart(self):
        self.run(self.host.stop())
        self.follow()
        self.start(self.retain_bytes)

    @rule()
    def fail_a_commit(self):
        self.store.failures.append(DiskFullError("it"))
        self.run(refused(note(self.host, "lost"), Code.UNAVAILABLE))
        self.run(retrying(lambda: self.host.read(copy)))

    @rule()
    def register(self):
        self.clients.append(self.run(self.host.register_client()))

    @rule(batch=st.lists(requests, min_size=1, max_size=6))
    def send_together(self, batch):
        async def send_all():
            return await asyncio.gather(*(self.send(request) for request in batch))

        assert self.run(send_all()) == [self.expect(request) for request in batch]

    @precondition(lambda self: self.clients)
    @rule(request=requests, lag=st.integers(0, 5), data=st.data())
    def send_with_id(self, request, lag, data):
        client, sequence = data.draw(st.sampled_from(self.clients)), next(self.sequences)
        request_id = RequestId(client, sequence, max(0, sequence - lag))
        answer = self.run(self.send(request, request_id))
        if answer != "forgotten":
            assert answer == self.expect(request)
            self.answers[request_id] = request, answer

    @precondition(lambda self: self.answers)
    @rule(data=st.data())
    def retry(self, data):
        request_id = data.draw(st.sampled_from(list(self.answers)))
        request, first = self.answers[request_id]
        assert self.run(self.send(request, request_id)) in (first, "forgotten")

    @precondition(lambda self: self.live)
    @rule(data=st.data())
    def look_back(self, data):
        position = data.draw(st.sampled_from(list(self.live)))
        if position >= self.reader.info().pruned_through:
            assert list(self.reader.load(NOTEBOOK, position).capture()) == self.live[position]

    @invariant()
    def all_agree(self):
        self.run(self.host._snapshotter.finish())
        live = self.host._serving[0]
        self.follow()
        restored = self.reader.load(NOTEBOOK)
        assert live.state == self.replayed.state == restored.state == self.model
        assert live.head == self.replayed.head == restored.head
        parts = self.live[live.head.position] = list(live.capture())
        assert parts == list(self.replayed.capture()) == list(restored.capture())
        assert live.replies.size == self.replayed.replies.size == restored.replies.size

    def follow(self):
        self.replayed.replay(self.reader.records(self.replayed.head))

    async def send(self, request, request_id=None):
        decide = write if isinstance(request, Written) else tear_out
        try:
            if request_id is None:
                return await self.host.execute(decide, request)
            return await self.host.execute_once(request_id, decide, request, Count)
        except StatusError as error:
            return "forgotten" if REQUEST_FORGOTTEN in error.payloads else error.code

    def expect(self, request):
        if isinstance(request, Written):
            self.model.setdefault(request.page, []).append(request.line)
            return Count(lines=len(self.model[request.page]))
        if request.page not in self.model:
            return Code.NOT_FOUND
        return Count(lines=len(self.model.pop(request.page)))


def test_live_replayed_and_restored_states_agree(database, monkeypatch):
    # Small limits, so that short runs reach eviction and snapshots of several chunks.
    monkeypatch.setattr(replies, "MAX_CLIENTS", 3)
    monkeypatch.setattr(replies, "MIN_ANSWER_BYTES", 1000)
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 64)
    monkeypatch.setattr(host_module, "RECOVERY_PAUSE_SECONDS", 0)
    streams = (f"example-{number}" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Journaled(database, next(streams)),
        settings=settings(max_examples=12, stateful_step_count=30),
    )
