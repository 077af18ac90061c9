"""The promises of the journal, which hold for every role. It sees each commit and each reply."""

from collections import defaultdict

import grpc
import sqlalchemy as sa

from eventstore.databases.schema import streams
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.hosting.host import Host
from eventstore.hosting.store import SqlStore
from eventstore.replica import Replica, decode
from eventstore.status import Code, StatusError
from runtime.wire import calls
from runtime.wire.pb.call_pb2 import CallHeader

DURABLE = "nothing acknowledged is lost"
ONCE = "a repeated request takes effect once and gets its first answer"
FENCED = "a deposed owner commits nothing"
SILENT = "a deposed owner does not answer"
REPLAY = "state equals replay of the journal"
NO_BUGS = "no server fails but by an outage or a takeover"
PROGRESS = "work goes on once faults stop"


class History:
    """A stream as it was really committed, replayed apart from any server."""

    def __init__(self, machine, identity):
        self.replica = Replica.empty(machine, identity)
        self.heads = [self.replica.head]
        self.states = [list(self.replica.capture())]
        self.owner_key = self.epoch = 0
        self.unconfirmed = {}  # What live servers had in memory, by head.

    def holds(self, head):
        return self.heads[head.position : head.position + 1] == [head]


class Checker:
    def __init__(self, world):
        self.histories = {}
        self.watchers = defaultdict(list)  # By stream. Each sees an event once it is applied.
        self._world, self._scheduler = world, world.scheduler
        self._require = world.scheduler.require
        self._answers = {}
        self._received = set()

    def state(self, stream):
        """The durable one."""
        return self.histories[stream].replica.state

    def see_owners(self, connection):
        query = sa.select(*streams.c["name", "identity", "epoch", "owner_key"]).order_by("name")
        for name, identity, epoch, key in connection.execute(query):
            server = self._world.servers[name]
            if name not in self.histories:
                self.histories[name] = History(server.machine, identity)
            history = self.histories[name]
            before, history.epoch, history.owner_key = history.owner_key, epoch, key
            if key and key != before:
                server.changed_hands(before)

    def committed(self, process, stream, records):
        history, first, last = self.histories[stream], records[0], records[-1]
        kinds = " ".join(record.kind for record in records)
        self._scheduler.note(f"{process.name} commits {first.position}-{last.position}: {kinds}")
        self._scheduler.counts.update(commits=1, events=len(records))
        self._require(
            (first.epoch, process.key) == (history.epoch, history.owner_key or process.key),
            FENCED,
            f"{process.name} committed in epoch {first.epoch}, and it is now {history.epoch}",
        )
        if last.position < len(history.heads):
            # A late copy finds its rows free once they are pruned. The next pruning removes it.
            is_copy = history.heads[last.position].checksum == last.checksum
            self._require(is_copy, REPLAY, f"{stream} has two events at {last.position}")
            return
        self._require(
            first.position == len(history.heads), REPLAY, f"{stream} has a gap at {first.position}"
        )
        replica = history.replica
        for record in records:
            replica.replay([record])
            history.heads.append(replica.head)
            history.states.append(None)
            if (live := history.unconfirmed.pop(replica.head, None)) is not None:
                history.states[-1] = list(replica.capture())
                self._compare(stream, replica.head, live)
            for watch in self.watchers[stream]:
                watch(decode(replica.machine, record), replica.state)

    def decided(self, stream, replica):
        self.histories[stream].unconfirmed[replica.head] = list(replica.capture())

    def loaded(self, stream, replica):
        self.require_durable(stream, replica.head)
        self._compare(stream, replica.head, list(replica.capture()))

    def require_durable(self, stream, head):
        detail = f"an answer rests on position {head.position} of {stream}, which is not committed"
        self._require(self.histories[stream].holds(head), DURABLE, detail)

    def replying(self, process, request, reply):
        code = reply.code
        self._require(
            code is not grpc.StatusCode.INTERNAL, NO_BUGS, f"{request.name}: {reply.body}"
        )
        if code is grpc.StatusCode.UNAVAILABLE:
            return
        self._require(
            self.histories[process.stream].owner_key == process.key
            or self._scheduler.now < process.may_answer_until,
            SILENT,
            f"{process.name} answered {request.name} with {code.name}",
        )
        if (name := _request_id(request)) is None:
            return
        answer = code.name, reply.body
        self._scheduler.counts["repeats answered"] += name in self._answers
        first = self._answers.setdefault(name, answer)
        # Once its client has the answer and has moved on, a stray copy may be refused instead.
        is_excused = name in self._received and code is not grpc.StatusCode.OK
        detail = f"{request.name} gave {first}, and then {answer}"
        self._require(answer == first or is_excused, ONCE, detail)

    def received(self, request, reply):
        if reply.code is not grpc.StatusCode.UNAVAILABLE:
            self._received.add(_request_id(request))

    def read_back(self):
        """The database has all that was committed, and its snapshots agree with its events."""
        for stream, history in self.histories.items():
            reader = StreamReader(self._world.database, stream)
            verdict = verify(reader, history.replica.machine)
            self._require(not verdict.damage, REPLAY, verdict.damage)
            stored = reader.load(history.replica.machine)
            self._require(stored.head == history.replica.head, DURABLE, f"{stream} lost its end")
            self.loaded(stream, stored)
            self._scheduler.counts["streams pruned"] += verdict.pruned_through > 0

    def _compare(self, stream, head, parts):
        history = self.histories[stream]
        same = history.holds(head) and history.states[head.position] == parts
        self._require(same, REPLAY, f"{stream} differs at position {head.position}")


def _request_id(request):
    header = CallHeader.FromString(calls.metadata_value(request.metadata, calls.HEADER_KEY) or b"")
    return (header.seen.identity, header.client, header.sequence) if header.client else None


class WatchedStore(SqlStore):
    """Shows the checker each state that its host has."""

    def __init__(self, world, *arguments, **options):
        super().__init__(*arguments, **options)
        self.checker, self._counts = world.checker, world.scheduler.counts
        self.replica, self.heads = None, {}

    def load(self, machine):
        replica = super().load(machine)
        self._counts["loads from a snapshot"] += self.newest_snapshot() is not None
        self.checker.loaded(self.claim.stream, replica)
        extend, heads = replica.extend, {replica.head.position: replica.head}

        def watched_extend(*arguments):
            records = extend(*arguments)
            heads[replica.head.position] = replica.head
            self.checker.decided(self.claim.stream, replica)
            return records

        replica.extend = watched_extend
        self.replica, self.heads = replica, heads
        return replica

    def save_snapshot(self, head, parts):
        snapshot = super().save_snapshot(head, parts)
        self._counts["snapshots"] += 1
        return snapshot


class WatchedHost(Host):
    """Checks that all which an answer could have seen is committed, be it a read or an error."""

    async def execute(self, decide, request, **options):
        store = self._store
        heads, position = store.heads, None

        def watched(state, request, now):
            nonlocal position
            position = store.replica.head.position
            decision = decide(state, request, now)
            position += len(decision.events)
            return decision

        try:
            reply = await super().execute(watched, request, **options)
        except StatusError as error:
            if error.code is not Code.UNAVAILABLE:
                store.checker.require_durable(self.stream, heads[position])
            raise
        store.checker.require_durable(self.stream, heads[position])
        return reply
