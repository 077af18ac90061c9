"""The process that runs user code for a data worker, on one thread.

Being apart from the server, it can crash, hang or hold the GIL without costing the worker a
heartbeat. For each command on its socket it leaves one frame in a shared file, and answers with
that frame's length.
"""

import mmap
import os
import signal
import socket
import sys
from contextlib import suppress

from runtime.data.encoding import chunks
from runtime.data.encoding.frames import frame_trailer
from runtime.data.encoding.programs import Unpacked, unpack
from runtime.data.encoding.rows import RowSink
from runtime.data.pipeline.production import Production
from runtime.data.pipeline.spans import Span
from runtime.data.sources.base import NO_RECORD, Tracker
from runtime.data.worker.runner_protocol import COMMAND_HEAD, FRAME_START, REPLY, SHARED_BYTES
from runtime.wire.pb.data_pb2 import RunnerCommand
from runtime.wire.token import TOKEN_VARIABLE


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
        self._shared.seek(FRAME_START)
        try:
            production = self._productions.get(command.production) or self._open(command)
        except (Exception, SystemExit) as error:
            chunk = chunks.not_loaded(error)
        else:
            made = production.fill(RowSink(self._shared, command.chunk_bytes))
            chunk = chunks.describe(production, made, self._tracker.record)
        if chunk.is_last:
            self._productions.pop(command.production, None)
        self._shared.write(frame_trailer(chunk))
        is_loaded = not command.dataset or command.dataset in self._pipelines
        return REPLY.pack(self._shared.tell(), chunk.is_last, is_loaded)

    def _open(self, command: RunnerCommand) -> Production:
        if command.HasField("definition"):
            self._pipelines[command.dataset] = unpack(command.definition, self._token)
        span = Span(*(getattr(command.span, field) for field in Span._fields))
        production = self._pipelines[command.dataset].produce(span, self._tracker, command.excused)
        self._productions[command.production] = production
        return production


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
