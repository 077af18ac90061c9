from eventstore.replica import Replica, decode


class PureHost:
    """A machine's real `decide` and `apply`, with a list for a journal."""

    def __init__(self, machine):
        self.machine = machine
        self.replica = Replica.empty(machine, "identity")
        self.records = []
        self.snapshot()

    @property
    def state(self):
        return self.replica.state

    def execute(self, decide, request, now=0):
        before = list(self.replica.capture())
        try:
            events, reply = decide(self.state, request, now)
        finally:
            assert list(self.replica.capture()) == before, "deciding changed the state"
        self.records += self.replica.extend(events, 1, now, "")
        return reply

    def events(self, kind):
        events = (decode(self.machine, record) for record in self.records)
        return [event for event in events if isinstance(event, kind)]

    def snapshot(self):
        self._snapshot = self.replica.head, [p.SerializeToString() for p in self.replica.capture()]

    def assert_replay_agrees(self):
        head, parts = self._snapshot
        restored = Replica.restore(self.machine, head, iter(parts))
        for other in (restored, Replica.empty(self.machine, "identity")):
            other.replay(self.records[other.head.position :])
            assert other.state == self.state
            assert list(other.capture()) == list(self.replica.capture())
