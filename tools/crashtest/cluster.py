"""The servers under test. Clients reach each through a proxy, which outlasts its processes."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from eventstore.databases.base import Database
from eventstore.errors import OutageError
from eventstore.history.reader import StreamReader
from runtime.processes import ServerProcess, StartError, journal_setting
from runtime.wire.addresses import parse_address

from .certificate import own_tls
from .proxy import Proxy
from .referee import BrokenPromiseError, Referee
from .storage import Storage

T = TypeVar("T")

LEASE_SECONDS = 1.0
RETAIN = "1MB"  # So little that faults strike amid pruning.
TASKS = 3  # Of the coordinator's job.
ROLES = {
    "worker": "worker",
    "dispatcher": "dispatcher",
    "data-worker-0": "data-worker",
    "data-worker-1": "data-worker",
    "coordinator": "coordinator",
}


def new_streams() -> dict[str, str]:
    """Names that no other run has, and that owe nothing to the seed."""
    run = secrets.token_hex(4)
    return {name: f"crashtest/{run}/{name}" for name in ROLES}


@dataclass
class Instance:
    process: ServerProcess
    link: Proxy | None  # To Postgres.
    launched: int = 0  # The storage's mark at that time.


@dataclass
class Server:
    name: str
    stream: StreamReader
    front: Proxy
    owner: Instance
    spare: Instance  # Runs only during a takeover, in which the two change places.
    storage: Storage
    referee: Referee

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.front.port}"

    def launch(self, instance: Instance) -> None:
        instance.launched = self.storage.mark()
        instance.process.launch()

    def keep_starting(self, instance: Instance) -> None:
        """A process that cannot reach its database at start exits. It has no other excuse."""
        if not instance.process.is_running():
            if not self.storage.was_down_since(instance.launched):
                raise BrokenPromiseError(f"it did not start: {instance.process.last_words()}")
            self.launch(instance)

    def wait_until_serving(self) -> None:
        while True:
            try:
                address = self.owner.process.wait_ready().address
            except StartError:
                self.referee.pause(0)
                self.keep_starting(self.owner)
            else:
                self.front.target = parse_address(address)
                return

    def kill(self) -> None:
        self.front.target = None  # Another program may be given the port.
        self.check_alive()
        self.owner.process.kill()

    def start(self) -> None:
        self.launch(self.owner)
        self.wait_until_serving()

    def check_alive(self) -> None:
        if not (process := self.owner.process).is_running():
            self.front.target = None
            status, said = process.wait(), process.last_words()
            raise BrokenPromiseError(f"it ended by itself, with status {status}: {said}")

    def look(self, read: Callable[[], T]) -> T:
        """Read from the journal, once the database is up."""

        def attempt() -> list[T]:
            with suppress(OutageError):
                return [read()]
            return []

        return self.referee.wait_for(attempt, "the database")[0]

    def position(self) -> int:
        return self.look(self.stream.last_position)

    def owner_key(self) -> int:
        """Changes when a process takes the stream."""
        return self.look(self.stream.info).owner_key


@contextmanager
def make_servers(
    storage: Storage, database: Database, streams: dict[str, str], referee: Referee
) -> Iterator[dict[str, Server]]:
    """They are not yet started. Whatever runs at the end of the block is killed."""
    with ExitStack() as stack:
        tls = stack.enter_context(own_tls())

        def instance(arguments: Sequence[str], log: str) -> Instance:
            journal, link = stack.enter_context(storage.link())
            env = journal_setting(journal) | tls
            process = ServerProcess(arguments, env=env, log=storage.folder / log, keep_port=False)
            stack.callback(process.kill)
            return Instance(process, link)

        # Never closed: a client that a finding left retrying must not reach a port's next user.
        fronts = {name: Proxy() for name in ROLES}
        own_options = {
            "worker": [],
            # Short enough that some faults get a data worker given up for lost.
            "dispatcher": [f"--worker-timeout={2 * LEASE_SECONDS}"],
            "data-worker": [f"--dispatcher=127.0.0.1:{fronts['dispatcher'].port}"],
            "coordinator": [f"--tasks={TASKS}"],
        }
        servers = {}
        for name, role in ROLES.items():
            arguments = [
                role,
                *own_options[role],
                f"--stream={streams[name]}",
                f"--advertise=127.0.0.1:{fronts[name].port}",
                f"--lease={LEASE_SECONDS}",
                f"--retain={RETAIN}",
                "--standby",
            ]
            owner, spare = (instance(arguments, f"{name}.{each}.log") for each in "ab")
            stream = StreamReader(database, streams[name])
            servers[name] = Server(name, stream, fronts[name], owner, spare, storage, referee)
        try:
            yield servers
        finally:
            for front in fronts.values():
                front.target = None
