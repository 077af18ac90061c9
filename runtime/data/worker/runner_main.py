"""The process that runs user code for a data worker, on one thread.

Being apart from the server, it can crash, hang or hold the GIL without costing the worker a
heartbeat. For each command on its socket it leaves one frame in a shared file, and answers with
that frame's length.
"""

import itertools
import mmap
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from typing import Any

from xxhash import xxh3_64_intdigest

from runtime.data.credentials import without_secrets
from runtime.data.encoding.elements import encode
from runtime.data.encoding.frames import frame_trailer
from runtime.data.encoding.programs import Unpacked, unpack
from runtime.data.errors import DataError, SourceError
from runtime.data.pipeline.production import Produced, Production
from runtime.data.pipeline.spans import Span
from runtime.data.sources.base import NO_RECORD, Tracker
from runtime.data.worker.runner_protocol import (
    CHUNK_BYTES,
    COMMAND_HEAD,
    FRAME_START,
    MAX_ELEMENT_BYTES,
    REPLY,
    SHARED_BYTES,
)
from runtime.wire.pb.data_pb2 import Chunk, Failure, RunnerCommand
from runtime.wire.token import TOKEN_VARIABLE

_MAX_CHUNK_ELEMENTS = 4096
_MAX_MESSAGE_LENGTH = 16_000


class _SharedSink:
    def __init__(self, shared: mmap.mmap, chunk_bytes: int) -> None:
        self._shared = shared
        self._chunk_bytes = min(chunk_bytes or CHUNK_BYTES, CHUNK_BYTES)
        self._view = memoryview(shared)
        self._write = shared.write
        self._start = self._end = FRAME_START  # Of the last element.
        self._count = 0
        self.is_full = False
        shared.seek(FRAME_START)

    def add(self, value: Any, digest: int) -> int:
        start = self._start = self._end
        try:
            encode(value, self._write)
            end = self._end = self._shared.tell()
        except BaseException as error:
            self._shared.seek(start)
            if str(error) != "data out of range":  # mmap's word for having no more room.
                raise
            end = SHARED_BYTES
        if end - start > MAX_ELEMENT_BYTES:
            self._shared.seek(start)
            raise DataError(f"an element is over {MAX_ELEMENT_BYTES >> 20} MiB. Cut it into parts.")
        self._count += 1
        self.is_full = end >= self._chunk_bytes or self._count >= _MAX_CHUNK_ELEMENTS
        return xxh3_64_intdigest(self._view[start:end], digest) & 0xFFFFFFFF

    def undo(self) -> None:
        self._shared.seek(self._start)
        self._end = self._start
        self._count -= 1
        self.is_full = False


class _Runner:
    def __init__(self, shared: mmap.mmap, token: str) -> None:
        self._shared = shared
        self._tracker = Tracker.from_buffer(shared)
        self._token = token
        self._pipelines: dict[str, Unpacked] = {}
        self._productions: dict[int, Production] = {}

    def obey(self, command: RunnerCommand) -> bytes:
        for number in command.close:
            self._productions.pop(number, None)
        for dataset in command.unload:
            self._pipelines.pop(dataset, None)
        self._tracker.record = NO_RECORD
        sink = _SharedSink(self._shared, command.chunk_bytes)
        try:
            production = self._productions.get(command.production) or self._open(command)
        except (Exception, SystemExit) as error:
            chunk = Chunk(failure=_failure(error, "the pipeline could not be loaded"), is_last=True)
        else:
            started = time.monotonic()
            chunk = self._describe(production, production.fill(sink))
            chunk.seconds = time.monotonic() - started
        if chunk.is_last:
            self._productions.pop(command.production, None)
        self._shared.write(frame_trailer(chunk))
        is_loaded = not command.dataset or command.dataset in self._pipelines
        return REPLY.pack(self._shared.tell(), chunk.is_last, is_loaded)

    def _open(self, command: RunnerCommand) -> Production:
        if command.HasField("definition"):
            self._pipelines[command.dataset] = unpack(command.definition, self._token)
        producers, files = self._pipelines[command.dataset]
        for file in files:
            file.check_unchanged()
        span = Span(*(getattr(command.span, field) for field in Span._fields))
        if span.source >= len(producers):
            raise DataError(f"the dataset has no source {span.source}")
        production = producers[span.source].produce(span, self._tracker)
        production.excused = frozenset(command.excused)
        self._productions[command.production] = production
        return production

    def _describe(self, production: Production, made: Produced) -> Chunk:
        indices = list(itertools.chain.from_iterable(made.indices))
        chunk = Chunk(
            pieces=made.pieces,
            ends_split=made.ends_split,
            digests=made.digests,
            indices=indices,
            index_counts=map(len, made.indices) if len(indices) != len(made.indices) else (),
            offsets=made.offsets if production.has_offsets else (),
            line_counts=made.line_counts,
            is_last=made.is_last,
        )
        record = self._tracker.record
        if made.error is not None and record == NO_RECORD:
            chunk.failure.CopyFrom(_failure(made.error, "the pipeline failed"))
        elif made.error is not None:
            place = production.pipeline.blame(record)
            chunk.failure.CopyFrom(_failure(made.error, f"the pipeline failed on {place}"))
            chunk.failure.record = record
        return chunk


def _failure(error: BaseException, context: str) -> Failure:
    if isinstance(error, DataError):
        message = str(error) if isinstance(error, SourceError) else f"{context}: {error}"
    else:
        summary = traceback.format_exception_only(error)[0].strip()[:1000]
        trace = "".join(traceback.format_exception(error))[-_MAX_MESSAGE_LENGTH:]
        message = f"{context}: {summary}\n\nOn the data worker, at {socket.gethostname()}:\n{trace}"
    message = without_secrets(message.rstrip())
    return Failure(message=message.encode(errors="backslashreplace").decode())


def _die_with_worker(lifeline: int) -> None:
    """When the worker closes that socket, or dies, end this process and all that user code started.

    A process does the watching, since user code may hold the GIL for ever.
    """
    if os.fork() == 0:
        try:
            os.read(lifeline, 1)
        finally:
            os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    socket_descriptor, shared_descriptor, lifeline = map(int, sys.argv[1:])
    _die_with_worker(lifeline)
    runner = _Runner(mmap.mmap(shared_descriptor, SHARED_BYTES), os.environ.pop(TOKEN_VARIABLE))
    with (
        suppress(ConnectionError),  # The worker died mid-command, and its log needs no traceback.
        socket.socket(fileno=socket_descriptor) as server,
        server.makefile("rb") as commands,
    ):
        server.set_inheritable(False)
        while head := commands.read(COMMAND_HEAD.size):
            command = RunnerCommand.FromString(commands.read(*COMMAND_HEAD.unpack(head)))
            server.sendall(runner.obey(command))


if __name__ == "__main__":
    main()
