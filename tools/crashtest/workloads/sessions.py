"""Masters that open sessions, close them, and restart."""

import itertools
from collections.abc import Iterator
from random import Random

from runtime.graphs.keys import CONTEXT_PREFIX
from runtime.sessions import WorkerClient

from ..referee import expect
from .base import CALL_SECONDS, Workload

_MASTERS = ("chief", "evaluator")


class Sessions(Workload):
    name = "sessions"
    roles = ("worker",)
    pause_seconds = 0.04

    def open(self) -> None:
        self._worker = self.resources.enter_context(
            WorkerClient(self.address, timeout=CALL_SECONDS)
        )
        self._devices = self._worker.devices()
        self._masters: dict[str, str] = {}  # Of each session that should exist.

    def run(self, client: int, random: Random) -> Iterator[None]:
        incarnations = dict.fromkeys(_MASTERS, 1)
        handles = (f"session-{number}" for number in itertools.count())
        while not self.finishing.is_set():
            if self._masters and random.random() < 0.3:
                handle = random.choice(list(self._masters))
                self._worker.delete_session(handle)
                del self._masters[handle]
            else:
                handle, master = next(handles), random.choice(_MASTERS)
                if random.random() < 0.15:  # It restarts, and this call collects what it left.
                    incarnations[master] += 1
                    self._masters = {h: m for h, m in self._masters.items() if m != master}
                self._worker.create_session(
                    handle, master_task=master, master_incarnation=incarnations[master]
                )
                self._masters[handle] = master
            self._check_sessions()
            yield

    def check_final_state(self) -> str:
        self._check_sessions()
        expect(self._worker.devices(), self._devices, "the worker's list of devices")
        return f"{self.steps[0]:,} changes each left just the sessions that they should"

    def _check_sessions(self) -> None:
        handles = (each.handle for each in self._worker.list_sessions() if each.master_task)
        found = [handle for handle in handles if not handle.startswith(CONTEXT_PREFIX)]
        expect(found, sorted(self._masters), "the list of sessions")
