"""The heartbeats that a loader sends for its own workers, which speak to no server themselves."""

import threading
from contextlib import suppress

from eventstore.status import StatusError
from runtime.data import methods
from runtime.data.crashes import how_it_ended
from runtime.data.local.pool import Pool
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb

_BEAT_SECONDS = 1.0


class Heartbeats:
    def __init__(self, dispatcher: str, suffix: str, pool: Pool) -> None:
        self.worker_names = [f"data-worker{suffix}/{worker.number}" for worker in pool.workers]
        self._pool = pool
        self._finished: dict[str, list[int]] = {}  # Each worker's tasks that it has yet to report.
        self._beating, self._closing = threading.Lock(), threading.Event()
        addresses = parse_addresses(dispatcher)
        self._peer = Peer("dispatcher", addresses, max_outage=_BEAT_SECONDS, dialer=PLAINTEXT)
        self._beat()
        threading.Thread(target=self._keep_beating, name="perdure-beat", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._beat()
        if any(self._finished.values()):
            self._beat()
        self._peer.close()

    def _keep_beating(self) -> None:
        while not self._closing.wait(_BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        """If the dispatcher is away, the next makes up for it."""
        with self._beating, suppress(StatusError):
            for number, name in enumerate(self.worker_names):
                deaths = [death for death in self._pool.deaths if death[0] == number]
                address = f"the loader's process {number}"
                request = pb.WorkerHeartbeatRequest(
                    worker=pb.WorkerInfo(
                        worker=name,
                        name=name,
                        address=address,
                        transfer_address=address,
                        is_local=True,
                    ),
                    completed=self._finished.get(name),
                    ended=how_it_ended(deaths[-1][1]) if deaths else "",
                )
                reply = self._peer.call(methods.WORKER_HEARTBEAT, request)
                self._finished[name] = [task.task for task in reply.tasks if task.acknowledged]
                for death in deaths:
                    self._pool.deaths.remove(death)
