"""Taking turns in one process that runs user code."""

import asyncio
import itertools
import logging
from dataclasses import dataclass, field

from eventstore.hosting.tasks import TaskGroup
from runtime.data.crashes import ORPHAN_SECONDS, PREEMPTION_SIGNALS
from runtime.data.encoding.frames import frame_trailer
from runtime.data.worker.runner_process import Answer, CrashError, RunnerProcess, start_runner
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

FRAMES_AHEAD = 2


@dataclass(eq=False)
class Read:
    number: int
    definition: pb.DatasetDef
    request: pb.ReadRequest
    # None says that the process is gone, through no fault of this read.
    answers: asyncio.Queue[Answer | None] = field(default_factory=asyncio.Queue)
    last_turn: int = 0
    is_computed: bool = False


class Runner:
    """Readers take turns in it, a chunk at a time. One that is slow to read loses its turns."""

    def __init__(self, tasks: TaskGroup, token: str) -> None:
        self.reads: set[Read] = set()
        self.is_stopped = False
        self.start_error: str | None = None
        self.computing: Read | None = None
        self._process: RunnerProcess | None = None
        self._last_seen: tuple[int, int | None] | None = None  # A turn, and its record.
        self._seconds_unchanged = 0
        self._counter = itertools.count(1)
        self._datasets: dict[str, bool] = {}  # Whether the process has loaded each.
        self._next_command = pb.RunnerCommand()
        self._wake = asyncio.Event()
        self._tasks = tasks
        self._pump = tasks.start(self._run(token))
        self._pump.add_done_callback(lambda _: self._interrupt_reads())

    def open(self, definition: pb.DatasetDef, request: pb.ReadRequest) -> Read:
        self._datasets.setdefault(definition.dataset, False)
        self.reads.add(read := Read(next(self._counter), definition, request))
        self.wake()
        return read

    def close(self, read: Read) -> None:
        self.reads.remove(read)
        if not read.is_computed:
            self._next_command.close.append(read.number)
        if self.computing is read:
            self._tasks.start(self._stop_if_stuck(read))

    def watch(self) -> tuple[int | None, int]:
        """Call once a second. Returns the record in hand, and for how long it has been.

        That is None while the pipeline loads, or while the process is idle.
        """
        read, process = self.computing, self._process
        seen = (read.last_turn, process.record) if read and process else None
        self._seconds_unchanged = self._seconds_unchanged + 1 if seen == self._last_seen else 0
        self._last_seen = seen
        return seen and seen[1], self._seconds_unchanged

    def keep_only(self, key: int) -> None:
        """Send all other readers away, to pick up in another process."""
        for read in self.reads:
            if read.request.key != key and not read.is_computed:
                self._next_command.close.append(read.number)
                read.is_computed = True
                read.answers.put_nowait(None)

    def tell_of_stall(self, key: int, record: int) -> None:
        frame = frame_trailer(pb.Chunk(stalled_record=record))
        for read in self.reads:
            if read.request.key == key and not read.is_computed and read.answers.empty():
                read.answers.put_nowait(Answer(frame, False, True))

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

    async def _stop_if_stuck(self, read: Read) -> None:
        await asyncio.sleep(ORPHAN_SECONDS)
        if self.computing is read:
            log.warning("a pipeline is still computing for a reader that left; ending its process")
            self.stop()

    async def _run(self, token: str) -> None:
        try:
            async with start_runner(self._tasks, token) as process:
                self._process = process
                while process.is_alive:
                    self._wake.clear()
                    read = self._choose()
                    await (self._wake.wait() if read is None else self._compute(process, read))
                self._interrupt_reads()
        except OSError as error:
            self.start_error = f"cannot start a process to run pipelines: {error}"
            log.error("%s", self.start_error)

    def _choose(self) -> Read | None:
        """The reader that has waited longest, and of its reads the one that it needs soonest."""
        last_turns: dict[int, int] = {}
        for read in self.reads:
            last_turns[read.request.key] = max(read.last_turn, last_turns.get(read.request.key, 0))
        return min(
            (r for r in self.reads if not r.is_computed and r.answers.qsize() < FRAMES_AHEAD),
            key=lambda r: (last_turns[r.request.key], r.request.needed, r.last_turn, r.number),
            default=None,
        )

    async def _compute(self, process: RunnerProcess, read: Read) -> None:
        command, self._next_command = self._next_command, pb.RunnerCommand()
        command.production, command.chunk_bytes = read.number, read.request.chunk_bytes
        dataset = read.definition.dataset
        if not read.last_turn:
            command.dataset = dataset
            command.span.CopyFrom(read.request.span)
            command.excused.extend(read.request.excused)
            if not self._datasets.get(dataset):
                command.definition.CopyFrom(read.definition)
        read.last_turn, self.computing = next(self._counter), read
        try:
            answer = await process.ask(command)
        except CrashError as crash:
            if -crash.failure.crash in PREEMPTION_SIGNALS:
                return
            log.warning("the process that runs pipelines ended with status %d", crash.failure.crash)
            answer = Answer(frame_trailer(pb.Chunk(failure=crash.failure)), True, False)
        self.computing = None
        if command.dataset in self._datasets:
            self._datasets[dataset] = answer.is_loaded
        read.is_computed = answer.is_last
        read.answers.put_nowait(answer)
