"""Sharing the processes that run user code among a worker's open reads."""

import asyncio
import itertools
import logging
import signal
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

from eventstore.hosting.host import Host
from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.data.encoding.frames import frame_trailer, keep_frame_buffers
from runtime.data.worker.runner_process import Answer, CrashError, RunnerProcess, start_runner
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

MAX_RUNNERS = 8
MAX_READS = 1024
FRAMES_AHEAD = 2
# How long user code may go on computing for a reader that has left, while others wait.
ORPHAN_SECONDS = 30.0
# Slurm and systemd send these to every process at once. No record is to blame for them.
_PREEMPTION_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


class Runners:
    """One process for each trainer's environment, so that two programs' modules never meet."""

    def __init__(self, host: Host[Any], token: str) -> None:
        keep_frame_buffers()
        self._host, self._token = host, token
        self._runners: dict[str, _Runner] = {}

    async def frames(
        self, definition: pb.DatasetDef, request: pb.ReadRequest
    ) -> AsyncGenerator[bytes]:
        runner = self._runner_for(definition.environment)
        read = runner.open(definition, request)
        try:
            while answer := await read.answers.get():
                runner.wake()
                yield answer.frame
                if answer.is_last:
                    return
            raise StatusError(Code.ABORTED, "the process that runs pipelines was replaced")
        finally:
            runner.close(read)

    def discard(self, dataset: str) -> None:
        for runner in self._runners.values():
            runner.discard(dataset)

    def stop_all(self) -> None:
        for runner in self._runners.values():
            runner.stop()

    def _runner_for(self, environment: str) -> "_Runner":
        runners = self._runners = {key: r for key, r in self._runners.items() if not r.is_stopped}
        if sum(len(runner.reads) for runner in runners.values()) >= MAX_READS:
            raise StatusError(Code.UNAVAILABLE, f"the worker has {MAX_READS} reads open")
        if environment not in runners:
            if len(runners) >= MAX_RUNNERS:
                idle = next((runner for runner in runners.values() if not runner.reads), None)
                if idle is None:
                    raise StatusError(Code.UNAVAILABLE, f"the worker runs {MAX_RUNNERS} programs")
                idle.stop()
            runners[environment] = _Runner(self._host.tasks, self._token)
        return runners[environment]


@dataclass(eq=False)
class _Read:
    number: int
    definition: pb.DatasetDef
    request: pb.ReadRequest
    # None says that the process is gone, through no fault of this read.
    answers: asyncio.Queue[Answer | None] = field(default_factory=asyncio.Queue)
    last_turn: int = 0
    is_computed: bool = False


class _Runner:
    """Readers take turns in it, a chunk at a time. One that is slow to read loses its turns."""

    def __init__(self, tasks: TaskGroup, token: str) -> None:
        self.reads: set[_Read] = set()
        self.is_stopped = False
        self._counter = itertools.count(1)
        self._datasets: dict[str, bool] = {}  # Whether the process has loaded each.
        self._next_command = pb.RunnerCommand()
        self._computing: _Read | None = None
        self._wake = asyncio.Event()
        self._tasks = tasks
        self._pump = tasks.start(self._run(token))
        self._pump.add_done_callback(lambda _: self._interrupt_reads())

    def open(self, definition: pb.DatasetDef, request: pb.ReadRequest) -> _Read:
        self._datasets.setdefault(definition.dataset, False)
        self.reads.add(read := _Read(next(self._counter), definition, request))
        self.wake()
        return read

    def close(self, read: _Read) -> None:
        self.reads.remove(read)
        if not read.is_computed:
            self._next_command.close.append(read.number)
        if self._computing is read:
            self._tasks.start(self._stop_if_stuck(read))

    def wake(self) -> None:
        self._wake.set()

    def discard(self, dataset: str) -> None:
        if self._datasets.pop(dataset, False):
            self._next_command.unload.append(dataset)
        if not self._datasets:
            self.stop()

    def stop(self) -> None:
        if not self.is_stopped:
            self._pump.cancel()
            self._interrupt_reads()

    def _interrupt_reads(self) -> None:
        self.is_stopped = True
        for read in self.reads:
            read.answers.put_nowait(None)

    async def _stop_if_stuck(self, read: _Read) -> None:
        await asyncio.sleep(ORPHAN_SECONDS)
        if self._computing is read:
            log.warning("a pipeline is still computing for a reader that left; ending its process")
            self.stop()

    async def _run(self, token: str) -> None:
        try:
            async with start_runner(self._tasks, token) as process:
                while process.is_alive:
                    self._wake.clear()
                    read = self._choose()
                    await (self._wake.wait() if read is None else self._compute(process, read))
                self._interrupt_reads()
        except OSError as error:
            log.error("cannot start a process to run pipelines: %s", error)

    def _choose(self) -> _Read | None:
        """The reader that has waited longest, and of its reads the one that it needs soonest."""
        last_turns: dict[int, int] = {}
        for read in self.reads:
            last_turns[read.request.key] = max(read.last_turn, last_turns.get(read.request.key, 0))
        return min(
            (r for r in self.reads if not r.is_computed and r.answers.qsize() < FRAMES_AHEAD),
            key=lambda r: (last_turns[r.request.key], r.request.needed, r.last_turn, r.number),
            default=None,
        )

    async def _compute(self, process: RunnerProcess, read: _Read) -> None:
        command, self._next_command = self._next_command, pb.RunnerCommand()
        command.production = read.number
        dataset = read.definition.dataset
        if not read.last_turn:
            command.dataset = dataset
            command.span.CopyFrom(read.request.span)
            if not self._datasets.get(dataset):
                command.definition.CopyFrom(read.definition)
        read.last_turn, self._computing = next(self._counter), read
        try:
            answer = await process.ask(command)
        except CrashError as crash:
            if -crash.failure.crash in _PREEMPTION_SIGNALS:
                return
            log.warning("the process that runs pipelines ended with status %d", crash.failure.crash)
            answer = Answer(frame_trailer(pb.Chunk(failure=crash.failure)), True, False)
        self._computing = None
        if command.dataset in self._datasets:
            self._datasets[dataset] = answer.is_loaded
        read.is_computed = answer.is_last
        read.answers.put_nowait(answer)
