from eventstore import journal_pb2 as pb
from eventstore import replies
from eventstore.replica import Replica
from runtime.coordination.decide.checks import MAX_TASKS
from runtime.data.dispatcher.decide.checks import MAX_READERS, MAX_WORKERS
from tests.eventstore.notebook import NOTEBOOK


def test_every_caller_that_a_role_admits_keeps_its_id_and_its_answer():
    replica, callers = Replica.empty(NOTEBOOK, "id"), max(MAX_TASKS, MAX_READERS + MAX_WORKERS)
    for _ in range(callers):
        events, client = replies.register_client(replica.replies)
        replica.extend([*events, pb.RequestAnswered(client=client, reply=bytes(50))], 1, 0, "")
    parts = (part.SerializeToString() for part in replica.capture())
    restored = Replica.restore(NOTEBOOK, replica.head, parts)
    assert len(restored.replies.clients) == len(restored.replies.answers) == callers
    assert restored.replies == replica.replies


def test_an_earlier_releases_events_evict_as_they_did():
    replica = Replica.empty(NOTEBOOK, "id")
    replica.extend([pb.ClientRegistered(client=n) for n in range(1, 16_386)], 1, 0, "")
    assert (len(replica.replies.clients), min(replica.replies.clients)) == (16_384, 2)
