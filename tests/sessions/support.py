from contextlib import contextmanager

import pytest

from eventstore.replica import Replica
from runtime.sessions import StatusError
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import DeviceAttributes
from runtime.worker import decide
from runtime.worker.state import MACHINE

STREAM = "worker/worker/0"


def task(job, index):
    return f"/job:{job}/replica:0/task:{index}"


def cpu(job, index):
    return f"{task(job, index)}/device:CPU:0"


def handles(client):
    return [session.handle for session in client.list_sessions()]


@contextmanager
def fails(code, match=None):
    with pytest.raises(StatusError, match=match) as caught:
        yield caught
    assert caught.value.code is code


class PureWorker:
    """The real `decide` and `apply`, with a list for a journal."""

    def __init__(self):
        self.replica = Replica.empty(MACHINE, "identity")
        self.records = []
        defaults = pb.Defaults(worker_name=task("worker", 0))
        device = DeviceAttributes(name=cpu("worker", 0), incarnation=42)
        self.run(decide.configure, pb.WorkerConfigured(defaults=defaults, devices=[device]))

    @property
    def state(self):
        return self.replica.state

    def run(self, rule, request):
        """Returns the events."""
        events = rule(self.state, request, 0).events
        self.records += self.replica.extend(events, 1, 0, "")
        return events

    def create(self, handle, master="", incarnation=0, **fields):
        request = stock.CreateWorkerSessionRequest(
            session_handle=handle, master_task=master, master_incarnation=incarnation, **fields
        )
        return self.run(decide.create_session, request)

    def delete(self, handle):
        request = stock.DeleteWorkerSessionRequest(session_handle=handle)
        return self.run(decide.delete_session, request)
