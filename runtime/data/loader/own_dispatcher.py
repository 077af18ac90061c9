"""The dispatcher that a loader starts for its `journal=`, and its workers' heartbeats to it."""

import functools
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from eventstore.databases.location import parse_location
from eventstore.status import StatusError
from runtime.data import methods
from runtime.data.crashes import how_it_ended
from runtime.data.local.pool import Pool
from runtime.errors import ConfigError
from runtime.processes import ServerProcess, StartError, journal_setting
from runtime.scratch import anonymous_file
from runtime.supervisor import Supervisor
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.token import TOKEN_VARIABLE, load_token, new_token

_BEAT_SECONDS = 1.0

# A pipeline's id depends on the token, so with one for each loader no two would share an id.
_process_token = functools.cache(new_token)


class OwnDispatcher:
    def __init__(self, journal: str, suffix: str, pool: Pool) -> None:
        """`suffix` goes in its names, so that several loaders can share a journal."""
        self.token = _process_token()
        # A pipeline's id rests on its signature, so only one token lets a journal reuse it.
        with suppress(ConfigError):
            self.token = load_token()
        self.worker_names = [f"data-worker{suffix}/{worker.number}" for worker in pool.workers]
        self._pool = pool
        self._finished: dict[str, list[int]] = {}  # Each worker's tasks that it has yet to report.
        self._beating, self._closing = threading.Lock(), threading.Event()
        location = parse_location(journal)
        env = {TOKEN_VARIABLE: self.token, "PERDURE_LOG_LEVEL": "warning"}
        with ExitStack() as stack:
            log = Path(f"/dev/fd/{stack.enter_context(anonymous_file()).fileno()}")
            command = ["dispatcher", f"--stream=dispatcher{suffix}"]
            server = ServerProcess(command, env=env | journal_setting(location), log=log)
            try:
                stack.enter_context(Supervisor()).start([server])
            except StartError as error:
                if "is owned by" not in str(error):
                    raise
                raise StartError(
                    f"another running loader uses the journal {location} in the same way. "
                    "Give each loader its own job= name, or its own journal."
                ) from None
            self.address = server.address
            addresses = parse_addresses(self.address)
            peer = Peer("dispatcher", addresses, max_outage=_BEAT_SECONDS, dialer=PLAINTEXT)
            self._peer = stack.enter_context(closing(peer))
            self.beat()
            threading.Thread(target=self._keep_beating, name="perdure-beat", daemon=True).start()
            self._resources = stack.pop_all()

    def beat(self) -> None:
        """For each worker. If the dispatcher is away, the next beat makes up for it."""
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

    def close(self) -> None:
        self._closing.set()
        self.beat()
        if any(self._finished.values()):
            self.beat()
        self._resources.close()

    def _keep_beating(self) -> None:
        while not self._closing.wait(_BEAT_SECONDS):
            self.beat()
