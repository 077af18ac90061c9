"""Sharing the processes that run user code among a worker's open reads."""

import logging
from collections.abc import AsyncGenerator
from typing import Any

from eventstore.hosting.host import Host
from eventstore.status import Code, StatusError
from runtime.data.crashes import CANNOT_START, STALL_SECONDS
from runtime.data.worker.runner import Read, Runner
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

MAX_RUNNERS = 8
MAX_READS = 8192
# A record may hold up other readers for `STALL_SECONDS`, or this many times its dataset's slowest.
_TIMES_THE_SLOWEST = 10
LOAD_SECONDS = 60  # The limit for loading a pipeline, which may import a great deal.
MAX_SET_ASIDE = 16
IDLE_SECONDS = 600


class Runners:
    """One process for each trainer's environment, so that two programs' modules never meet.

    A process that stalls on one reader's record is set aside for that reader. The others go on
    from their cursors, in a new one.
    """

    def __init__(self, host: Host[Any], token: str) -> None:
        self._host, self._token = host, token
        self._shared: dict[str, Runner] = {}  # By environment.
        self._set_aside: dict[int, Runner] = {}  # By the reader's key.
        self._stalls: dict[Runner, tuple[str, int]] = {}  # The dataset, and the seconds so far.
        self._slowest: dict[str, int] = {}  # By dataset: the longest stall that has ended.

    async def frames(
        self, definition: pb.DatasetDef, request: pb.ReadRequest
    ) -> AsyncGenerator[bytes]:
        runner = self._runner_for(definition.environment, request.key)
        read = runner.open(definition, request)
        try:
            while answer := await read.answers.get():
                runner.wake()
                yield answer.frame
                if answer.is_last:
                    return
            if runner.start_error is not None:
                raise StatusError(Code.ABORTED, runner.start_error, {CANNOT_START: b""})
            raise StatusError(Code.ABORTED, "the process that runs pipelines was replaced")
        finally:
            runner.close(read)

    def discard(self, dataset: str) -> None:
        self._slowest.pop(dataset, None)
        for runner in self._all():
            runner.discard(dataset)

    def stop_all(self) -> None:
        for runner in self._all():
            runner.stop()

    async def watch(self) -> None:
        """Call once a second."""
        stalls, self._stalls = self._stalls, {}
        for runner in self._all():
            record, seconds = runner.watch()
            dataset, before = stalls.get(runner, ("", 0))
            if seconds < before:
                self._slowest[dataset] = max(before, self._slowest.get(dataset, 0))
            if (read := runner.computing) is not None:
                self._check_progress(runner, read, record, seconds)
            elif not runner.reads and (
                seconds > IDLE_SECONDS or runner in self._set_aside.values()
            ):
                runner.stop()

    def _check_progress(self, runner: Runner, read: Read, record: int | None, seconds: int) -> None:
        key, dataset, allowed = read.request.key, read.definition.dataset, LOAD_SECONDS
        if record is not None:
            self._stalls[runner] = dataset, seconds
            allowed = max(STALL_SECONDS, _TIMES_THE_SLOWEST * self._slowest.get(dataset, 0))
            if seconds >= STALL_SECONDS:
                runner.tell_of_stall(key, record)
        if seconds == allowed:
            what = "loading" if record is None else f"the record with source index {record}"
            log.warning(
                "%s of %r has taken %d s so far", what, read.definition.description, seconds
            )
        is_shared = self._shared.get(read.definition.environment) is runner
        has_room = len(self._set_aside) < MAX_SET_ASIDE and key not in self._set_aside
        blocks_others = any(other.request.key != key for other in runner.reads)
        if seconds >= allowed and is_shared and has_room and blocks_others:
            self._set_aside[key] = self._shared.pop(read.definition.environment)
            runner.keep_only(key)

    def _all(self) -> list[Runner]:
        """Forgets those that have stopped."""
        self._shared = {key: r for key, r in self._shared.items() if not r.is_stopped}
        self._set_aside = {key: r for key, r in self._set_aside.items() if not r.is_stopped}
        return [*self._shared.values(), *self._set_aside.values()]

    def _runner_for(self, environment: str, key: int) -> Runner:
        if sum(len(runner.reads) for runner in self._all()) >= MAX_READS:
            raise StatusError(Code.UNAVAILABLE, f"the worker has {MAX_READS} reads open")
        if key in self._set_aside:
            return self._set_aside[key]
        if environment not in self._shared:
            if len(self._shared) >= MAX_RUNNERS:
                idle = next((runner for runner in self._shared.values() if not runner.reads), None)
                if idle is None:
                    raise StatusError(Code.UNAVAILABLE, f"the worker runs {MAX_RUNNERS} programs")
                idle.stop()
            self._shared[environment] = Runner(self._host.tasks, self._token)
        return self._shared[environment]
