"""The node's data service, which starts when the first loader asks for it."""

import os
import threading
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path

from eventstore.closing import Closing
from eventstore.errors import JournalError
from runtime.data.loader.local import LocalService
from runtime.lending import LENDER_VARIABLE, Loan, Request
from runtime.processes import StartError


class Lender(Closing):
    def __init__(self, folder: Path, ranks: int, journal: str | None, suffix: str) -> None:
        """`suffix` goes in the streams' names, so that several nodes can share a journal."""
        self._ranks, self._journal, self._suffix = ranks, journal, suffix
        self._service: LocalService | None = None
        self._lock = threading.Lock()
        self._listener = Listener(address := str(folder / "lender"), backlog=128)
        os.environ[LENDER_VARIABLE] = address
        threading.Thread(target=self._serve, name="lender", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._listener.close()
            if self._service is not None:
                self._service.close()

    def _serve(self) -> None:
        with suppress(OSError):
            while trainer := self._listener.accept():
                with self._lock, trainer, suppress(EOFError, OSError):
                    trainer.send(self._lend(trainer.recv()))

    def _lend(self, request: Request) -> Loan | str:
        if self._service is None:
            workers = request.workers * self._ranks
            settings = dict(request.environment.items() - os.environ.items())
            try:
                self._service = LocalService(workers, self._journal, self._suffix, settings)
            except (StartError, JournalError) as error:
                return str(error)
        return Loan(self._service.address, self._service.token)
