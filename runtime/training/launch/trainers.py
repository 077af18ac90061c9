"""The agent's view of the trainers that use a `Job`, and the capsules that they leave with it."""

import queue
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from runtime.training import messages
from runtime.training.step_status import StepStatus
from runtime.training.versions import CapsulePool
from runtime.wire.pb.rendezvous_events_pb2 import TrainerEnded
from runtime.wire.pb.rendezvous_pb2 import ReportRequest

_DRAIN_SECONDS = 0.25  # A dead trainer's children may hold its socket open.


@dataclass
class Trainer:
    """One process. The thread that listens to it writes here, and the agent's own reads."""

    started_in: int
    rank_at_start: tuple[int, int]  # With the world size.
    earlier_step: int | None = None  # The latest that its predecessors began.
    place: str = field(default_factory=lambda: secrets.token_hex(8))
    hello: messages.Hello | None = None
    told_of: int = 0  # The latest round.
    silent_seconds: float = 0.0
    step_status: StepStatus = field(default_factory=StepStatus)
    broken: messages.Broken | None = None
    leaving: str = ""
    killed_for_silence: bool = False
    ended: TrainerEnded | None = None
    # Sent by a thread of its own, since a frozen trainer does not read.
    outbox: queue.SimpleQueue[object] = field(default_factory=queue.SimpleQueue)
    has_hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def step(self) -> int | None:
        return self.earlier_step if (own := self.step_status.step) is None else own

    def hear_out(self) -> None:
        """Wait for the last messages of a trainer that has ended."""
        if self.hello is not None:
            self.has_hung_up.wait(_DRAIN_SECONDS)


class Switchboard:
    def __init__(
        self,
        folder: Path,
        stir: Callable[[], object],
        report: Callable[[ReportRequest, int], object],
    ) -> None:
        self.address = str(folder / "agent")
        self.trainers: dict[int, Trainer] = {}  # By local rank.
        self._stir, self._report = stir, report
        self.capsules = CapsulePool()
        self._listener = Listener(self.address, backlog=128)
        threading.Thread(target=self._accept, name="switchboard", daemon=True).start()

    def close(self) -> None:
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while connection := self._listener.accept():
                threading.Thread(target=self._listen, args=(connection,), daemon=True).start()

    def _listen(self, connection: Connection) -> None:
        with suppress(EOFError, OSError), connection:
            hello, step_status = connection.recv(), StepStatus.received_over(connection)
            known = (each for each in list(self.trainers.values()) if each.place == hello.place)
            if (trainer := next(known, None)) is None:
                return
            trainer.earlier_step, trainer.step_status = trainer.step, step_status
            outbox = trainer.outbox = queue.SimpleQueue()
            trainer.has_hung_up = has_hung_up = threading.Event()
            trainer.silent_seconds, trainer.hello, trainer.leaving = 0, hello, ""
            threading.Thread(target=_send, args=(connection, outbox), daemon=True).start()
            self._stir()
            try:
                while True:
                    self._hear(trainer, connection.recv())
            finally:
                outbox.put(None)
                has_hung_up.set()

    def _hear(self, trainer: Trainer, message: Any) -> None:
        trainer.silent_seconds = 0
        match message:
            case messages.Deposit(label, capsule):
                self.capsules.keep(label, capsule)
            case messages.Report(number, news):
                self._report(ReportRequest(**news), number)
            case messages.Broken():
                trainer.broken = message
                self._stir()
            case messages.Leaving(how):
                trainer.leaving = how
                self._stir()


def _send(connection: Connection, outbox: queue.SimpleQueue[object]) -> None:
    with suppress(OSError):
        while (message := outbox.get()) is not None:
            connection.send(message)
