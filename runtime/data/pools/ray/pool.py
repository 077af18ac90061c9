"""Keeping as many actors as the scaling rule asks for. They end with the process that owns this."""

import itertools
import logging
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eventstore.status import HISTORY_DIFFERS, StatusError
from runtime.data import methods
from runtime.data.pools.decide import Scaling, Use, rescale
from runtime.data.pools.ray import cluster
from runtime.data.pools.ray.access import Access
from runtime.processes import ServerProcess, journal_setting
from runtime.scratch import anonymous_file, self_cleaning_folder
from runtime.supervisor import Supervisor
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

TEND_SECONDS = 0.5
_RETRY_SECONDS = 10.0  # After an actor has failed to start.


class DataWorker:
    """The actor. Its child is an ordinary `perdure data-worker`, in the actor's runtime_env."""

    def __init__(self, name: str, dispatcher: str, access: Access) -> None:
        # Ray ends an actor's children before the actor, which would look like a crash.
        logging.getLogger(Supervisor.__module__).setLevel(logging.ERROR)
        self._start = ThreadPoolExecutor(1).submit(self._serve, name, dispatcher, access)

    def ping(self) -> None:
        """An answer shows that Ray has placed it, though it may still be starting."""
        if self._start.done():
            self._start.result()

    def _serve(self, name: str, dispatcher: str, access: Access) -> None:
        self._resources = stack = ExitStack()
        folder = stack.enter_context(self_cleaning_folder())
        env = stack.enter_context(access.environment()) | journal_setting(folder / "journal.db")
        said = Path(f"/dev/fd/{stack.enter_context(anonymous_file()).fileno()}")
        arguments = ["data-worker", f"--dispatcher={dispatcher}", f"--stream={name}", *access.flags]
        arguments += ["--log-level=warning", "--retain=16MB"]
        server = ServerProcess(
            arguments, env=env, log=said, listen=cluster.own_address(), keep_port=False
        )
        stack.enter_context(Supervisor()).start([server])


@dataclass
class _Member:
    actor: Any
    ping: Any  # One is always on its way.


class Pool:
    """Call `tend` every `TEND_SECONDS`."""

    def __init__(
        self, name: str, bounds: range, options: Mapping[str, Any], dispatcher: str, access: Access
    ) -> None:
        self.serving, self.has_placed = 0, False
        self.failure = ""  # Why an actor last failed to start.
        self._name, self._dispatcher, self._access = name, dispatcher, access
        self._ray = cluster.import_ray()
        self._actor = self._ray.remote(max_restarts=-1, max_task_retries=-1, **options)(DataWorker)
        self._scaling = Scaling(bounds[0], bounds[-1], bounds[0])
        self._size = bounds[0]  # That is acted on. A decision counts once it has been journaled.
        self._members: dict[str, _Member] = {}  # By worker's name, oldest first.
        self._leaving: dict[str, _Member] = {}
        self._left: list[str] = []  # That the dispatcher has yet to hear of.
        self._numbers = itertools.count()
        self._next_start = 0.0
        self._totals: tuple[float, ...] | None = None
        addresses = parse_addresses(dispatcher)
        self._peer = Peer("dispatcher", addresses, max_outage=2.0, dialer=access.dialer())

    @property
    def outage(self) -> str:
        trouble = self._peer.trouble
        return f"{self._peer.description}: {trouble}" if trouble else ""

    def tend(self) -> None:
        self._bury_failures()
        with suppress(StatusError):  # Workers carry on while the dispatcher is away.
            reply = self._tell()
            known = {worker.name: worker for worker in reply.workers}
            self.serving = len(known.keys() & self._members.keys())
            others = len(known.keys() - self._members.keys() - self._leaving.keys())
            self._scaling = rescale(self._scaling, self._use(reply.use), self.serving, others)
            if self._scaling.size != self._size:
                log.info("going to %d workers: %s", self._scaling.size, self._scaling.reason)
                self._tell()
            for name in list(self._leaving):
                if name not in known or known[name].is_drained:
                    self._ray.kill(self._leaving.pop(name).actor)
                    self._left.append(name)
            # Those that Ray has yet to place go first, and then the newest.
            for name in sorted(self._members, key=lambda n: n not in known)[self._size :]:
                self._leaving[name] = self._members.pop(name)
        while len(self._members) < self._size and time.monotonic() >= self._next_start:
            name = f"data-worker/{self._name}/{next(self._numbers)}"
            actor = self._actor.remote(name, self._dispatcher, self._access)
            self._members[name] = _Member(actor, actor.ping.remote())

    def close(self) -> None:
        for name, member in (self._members | self._leaving).items():
            self._ray.kill(member.actor)
            self._left.append(name)
        self._scaling = self._scaling._replace(size=0, reason="it ended")
        with suppress(StatusError):
            self._tell()
        self._peer.close()

    def _tell(self) -> pb.RescaleResponse:
        size, reason = self._scaling.size, self._scaling.reason
        request = pb.RescaleRequest(
            pool=self._name, size=size, reason=reason, leaving=self._leaving, left=self._left
        )
        try:
            reply = self._peer.call(methods.RESCALE, request)
        except StatusError as error:
            if HISTORY_DIFFERS in error.payloads:  # It has another journal, and needs none of ours.
                self._peer = self._peer.afresh()
            raise
        self._left.clear()
        self._size = size
        return reply

    def _use(self, use: pb.Use) -> Use:
        before, self._totals = (
            self._totals,
            (time.monotonic(), use.seconds, use.waited, use.computed),
        )
        if before is None or self._totals[1] < before[1]:  # A new dispatcher counts from 0.
            return Use()
        return Use(*(b - a for a, b in zip(before, self._totals, strict=True)))

    def _bury_failures(self) -> None:
        """Ray restarts an actor that dies. One that could not start is for us to replace."""
        pinged = {member.ping: name for name, member in self._members.items()}
        answered, _ = self._ray.wait(list(pinged), num_returns=len(pinged) or 1, timeout=0)
        for ping in answered:
            member = self._members[name := pinged[ping]]
            try:
                self._ray.get(ping)
                member.ping, self.has_placed = member.actor.ping.remote(), True
            except self._ray.exceptions.RayError as error:
                self.failure = f"a data worker could not start: {cluster.explain(error)}"
                log.warning("%s", self.failure)
                self._ray.kill(self._members.pop(name).actor)
                self._next_start = time.monotonic() + _RETRY_SECONDS
