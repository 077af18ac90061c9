"""Under `--save-variables-every`, what is not yet saved follows the journal's events."""

import numpy as np

from runtime.graphs.methods import CLEANUP_ALL
from runtime.sessions import Session
from runtime.wire.calls import HEADER_KEY, REGISTER_CLIENT
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.pb.call_pb2 import CallHeader


def test_a_resent_cleanup_leaves_later_updates_alone(servers, sqlite_journal):
    worker = servers("worker", sqlite_journal, "--save-variables-every", 3600).start()
    with Session(worker.address) as session, PLAINTEXT.channel(worker.address) as channel:
        issued = channel.unary_unary(REGISTER_CLIENT.path)(b"")
        header = CallHeader(client=REGISTER_CLIENT.response.FromString(issued).client, sequence=1)

        def clean_up():
            metadata = [(HEADER_KEY, header.SerializeToString())]
            channel.unary_unary(CLEANUP_ALL.path)(b"", metadata=metadata)

        session.variable("counter", np.int64(100)).add(1)
        clean_up()
        counter = session.variable("counter", np.int64(0))
        counter.add(5)
        clean_up()
        assert counter.read() == 5
    assert worker.stop() == 0
    with Session(worker.start().address) as session:
        assert session.variable("counter", dtype=np.int64).read() == 5
