"""The process that runs user code, as the data worker sees it."""

import asyncio
import mmap
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from eventstore.hosting.tasks import TaskGroup
from runtime.data.encoding.programs import WORKER_ENVIRONMENT
from runtime.data.worker import runner_protocol as protocol
from runtime.scratch import anonymous_file
from runtime.wire.pb.data_pb2 import Failure, RunnerCommand
from runtime.wire.token import TOKEN_VARIABLE


class Answer(NamedTuple):
    frame: bytes
    is_last: bool
    is_loaded: bool


class CrashError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class RunnerProcess:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        shared: mmap.mmap,
        replies: asyncio.StreamReader,
        commands: asyncio.StreamWriter,
    ) -> None:
        self._process, self._shared = process, shared
        self._replies, self._commands = replies, commands

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    @property
    def record(self) -> int | None:
        """The source index that user code is working on."""
        (record,) = (-1,) if self._shared.closed else protocol.RECORD.unpack_from(self._shared)
        return record if record >= 0 else None

    async def ask(self, command: RunnerCommand) -> Answer:
        data = command.SerializeToString()
        protocol.RECORD.pack_into(self._shared, 0, -1)
        try:
            self._commands.write(protocol.COMMAND_HEAD.pack(len(data)) + data)
            reply = await self._replies.readexactly(protocol.REPLY.size)
        except (asyncio.IncompleteReadError, ConnectionError):
            status = await self._process.wait()
            raise CrashError(Failure(crash=status, record=self.record)) from None
        end, is_last, is_loaded = protocol.REPLY.unpack(reply)
        return Answer(self._shared[protocol.FRAME_START : end], is_last, is_loaded)

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self.hang_up_on_exit()

    async def hang_up_on_exit(self) -> None:
        """A child that user code forked may hold the socket open, so its end is no sign."""
        await self._process.wait()
        self._commands.transport.abort()


@asynccontextmanager
async def start_runner(tasks: TaskGroup, token: str) -> AsyncIterator[RunnerProcess]:
    ours, theirs = socket.socketpair()
    held, lifeline = socket.socketpair()
    with ours, theirs, lifeline, held, anonymous_file() as file:
        os.ftruncate(file.fileno(), protocol.SHARED_BYTES)
        descriptors = theirs.fileno(), file.fileno(), lifeline.fileno()
        with mmap.mmap(file.fileno(), protocol.SHARED_BYTES) as shared:
            streams = await asyncio.open_connection(sock=ours)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "runtime.data.worker.runner_main"),
                *map(str, descriptors),
                pass_fds=descriptors,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=sys.stderr.fileno(),  # Our standard output is for the ready line alone.
                env={**WORKER_ENVIRONMENT, **os.environ, TOKEN_VARIABLE: token},
                start_new_session=True,  # Ctrl-C is for the server.
            )
            runner = RunnerProcess(process, shared, *streams)
            tasks.start(runner.hang_up_on_exit())
            try:
                yield runner
            finally:
                await runner.kill()
