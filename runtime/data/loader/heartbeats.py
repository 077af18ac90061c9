"""The heartbeats that a loader sends for its own workers, which speak to no server themselves."""

import threading
from collections.abc import Iterator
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
        self._pool, self._is_scaled = pool, pool.scaling.least < pool.scaling.most
        self._path = f"/auto{suffix}" if self._is_scaled else suffix
        self._known = 0  # The workers that the dispatcher has heard of.
        self._finished: dict[str, list[int]] = {}  # Each worker's tasks that it has yet to report.
        self._beating, self._closing = threading.Lock(), threading.Event()
        addresses = parse_addresses(dispatcher)
        self._peer = Peer("dispatcher", addresses, max_outage=_BEAT_SECONDS, dialer=PLAINTEXT)
        self._beat()
        threading.Thread(target=self._keep_beating, name="perdure-beat", daemon=True).start()

    def name_worker(self, number: int) -> str:
        return f"data-worker{self._path}/{number}"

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
            for size in self._tell_sizes() if self._is_scaled else [len(self._pool.workers)]:
                for number in range(size):
                    self._beat_for(number)

    def _beat_for(self, number: int) -> None:
        name, address = self.name_worker(number), f"the loader's process {number}"
        deaths = [death for death in self._pool.deaths if death[0] == number]
        request = pb.WorkerHeartbeatRequest(
            worker=pb.WorkerInfo(
                worker=name, name=name, address=address, transfer_address=address, is_local=True
            ),
            completed=self._finished.get(name),
            ended=how_it_ended(deaths[-1][1]) if deaths else "",
        )
        reply = self._peer.call(methods.WORKER_HEARTBEAT, request)
        self._finished[name] = [task.task for task in reply.tasks if task.acknowledged]
        for death in deaths:
            self._pool.deaths.remove(death)

    def _tell_sizes(self) -> Iterator[int]:
        """Each that the pool has had since the last beat, which may be several."""
        decisions = self._pool.decisions
        while True:
            if len(decisions) > 1 and decisions[0].size == self._known:
                decisions.popleft()
            scaling = decisions[0]
            left = map(self.name_worker, range(scaling.size, self._known))
            request = pb.RescaleRequest(
                pool=self._path[1:], size=scaling.size, reason=scaling.reason, left=left
            )
            self._peer.call(methods.RESCALE, request)
            self._known = scaling.size
            yield scaling.size
            if len(decisions) == 1:
                return
