"""Connections to a coordinator, which agents may share."""

import threading

from eventstore.closing import Closing
from runtime.cluster.names import Task, parse_task
from runtime.cluster.spec import ClusterSpec, Jobs
from runtime.coordination import methods
from runtime.coordination.config import MAX_OUTAGE_SECONDS
from runtime.errors import ConfigError
from runtime.wire.addresses import Address, parse_addresses
from runtime.wire.client.dialing import PLAINTEXT, Channel
from runtime.wire.client.links import BorrowedLink, CrowdedLink, Link
from runtime.wire.client.peer import Peer


class _CoordinatorPeer(Peer):
    register_client = methods.REGISTER_CLIENT

    def __init__(self, target: str | Channel, timeout: float) -> None:
        if isinstance(target, str):
            super().__init__("coordinator", parse_addresses(target), timeout=timeout)
        else:
            super().__init__("coordinator", [], timeout=timeout, dialer=PLAINTEXT)
            self._links, self.description = [BorrowedLink(target)], "the coordinator"

    def _link_to(self, address: Address | str) -> Link:
        return CrowdedLink(self._dialer, address)


class Client(Closing):
    """Reaches a coordinator at `HOST:PORT`, at one of several with commas between, or on a channel.

    Calls ride through outages of up to `max_outage` seconds. A channel stays its owner's to close.
    """

    def __init__(self, target: str | Channel, *, max_outage: float = MAX_OUTAGE_SECONDS) -> None:
        self._max_outage = max_outage
        self._peer = _CoordinatorPeer(target, max_outage)

    def close(self) -> None:
        self._peer.close()


class ClientCache(Closing):
    """Clients for the tasks of a cluster. A target is a `Task`, or a name like /job:ps/task:0."""

    def __init__(
        self, cluster: Jobs | ClusterSpec, *, max_outage: float = MAX_OUTAGE_SECONDS
    ) -> None:
        self._cluster = (
            cluster if isinstance(cluster, ClusterSpec) else ClusterSpec.from_jobs(cluster)
        )
        self._max_outage = max_outage
        self._shared: dict[str, Client] = {}
        self._lock = threading.Lock()

    def shared(self, target: Task | str) -> Client:
        """The same client each time, which is closed with the cache."""
        address = self._address(target)
        with self._lock:
            if address not in self._shared:
                self._shared[address] = self.owned(target)
            return self._shared[address]

    def owned(self, target: Task | str) -> Client:
        """A new client on a connection of its own, for the caller to close."""
        return Client(self._address(target), max_outage=self._max_outage)

    def close(self) -> None:
        with self._lock:
            while self._shared:
                self._shared.popitem()[1].close()

    def _address(self, target: Task | str) -> str:
        task = parse_task(target) if isinstance(target, str) else target
        if task not in self._cluster:
            raise ConfigError(f"the cache's cluster has no {task}. Add it, or name another task.")
        return self._cluster[task]
