"""A loader's own workers, as the trainer sees them. It uses no thread: it looks when it waits."""

import itertools
import logging
import mmap
import os
import pickle
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from runtime.data.errors import DataError
from runtime.data.local.arena import LOADING, Leases, header_of
from runtime.data.local.messages import LENGTH, NOTICE, Commands
from runtime.data.local.starting import Start, Started
from runtime.data.pools.decide import Scaling, Use, rescale
from runtime.data.sources.base import NO_RECORD
from runtime.scratch import anonymous_file

log = logging.getLogger(__name__)

_LAST_CHUNK_SECONDS = 2.0
_MOST_UNTOLD = 1024  # A loader with no journal tells nobody.


class LocalWorker:
    """One process. Its replacement is another of these, with the same number."""

    def __init__(self, number: int, template: socket.socket) -> None:
        self.number = number
        self.commands = Commands([], [], [], [])
        self._arena = anonymous_file()
        os.ftruncate(self._arena.fileno(), mmap.PAGESIZE)
        self.header, self.leases = header_of(self._arena.fileno()), Leases(self._arena.fileno())
        self.header.read, self.header.status = LOADING, -signal.SIGKILL
        self.header.tracker.record = NO_RECORD
        self.socket, theirs = socket.socketpair()
        self.socket.setblocking(False)
        # If the template is gone, our socket ends at once, as that of a dead worker does.
        with theirs, suppress(ConnectionError):
            socket.send_fds(template, [b"w"], [theirs.fileno(), self._arena.fileno()])
        self.unsent = bytearray()
        self._unparsed = b""

    def flush(self) -> None:
        """It never blocks, since a worker does not listen while it computes."""
        commands, returned = self.commands, self.leases.returned
        while returned:
            commands.freed.append(returned.popleft())
        if any(commands):
            data, self.commands = pickle.dumps(commands), Commands([], [], [], [])
            self.unsent += LENGTH.pack(len(data)) + data
        if self.unsent:
            with suppress(BlockingIOError, ConnectionError):
                del self.unsent[: self.socket.send(self.unsent, socket.MSG_NOSIGNAL)]

    def receive(self) -> Iterator[tuple[int, int, int]] | None:
        """The notices that have come, or None if it has ended."""
        try:
            data = self.socket.recv(1 << 16)
        except BlockingIOError:
            return iter(())
        except ConnectionError:
            return None
        whole = self._unparsed + data
        end = len(whole) - len(whole) % NOTICE.size
        self._unparsed = whole[end:]
        return NOTICE.iter_unpack(whole[:end]) if data else None

    def wait_until_stopped(self, deadline: float) -> None:
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                self.socket.settimeout(left)
                if not self.socket.recv(1 << 16):
                    return

    def kill(self) -> None:
        if self.header.pid:
            with suppress(ProcessLookupError):
                os.kill(self.header.pid, signal.SIGKILL)

    def close(self) -> None:
        self.socket.close()
        self.leases.give_back_the_rest()
        self._arena.close()


class Pool:
    def __init__(self, bounds: range, start: Start) -> None:
        self.scaling = Scaling(bounds[0], bounds[-1], bounds[0])
        self.read_numbers = itertools.count(1)
        self.deaths: list[tuple[int, int]] = []  # Numbers and statuses, for the journal to take.
        self.decisions = deque([self.scaling], _MOST_UNTOLD)  # Each new size, for the same.
        self.workers: list[LocalWorker] = []
        self._start = start
        self._template: Started | None = None
        try:
            for number in range(bounds[0]):
                self.workers.append(self._new_worker(number))
        except BaseException:
            self.close()
            raise

    def wait(self, seconds: float) -> list[LocalWorker]:
        """For workers that have something to say."""
        poller = select.poll()
        for worker in self.workers:
            worker.flush()
            poller.register(worker.socket, select.POLLIN | select.POLLOUT * bool(worker.unsent))
        ready = dict(poller.poll(1000 * seconds))
        return [worker for worker in self.workers if worker.socket.fileno() in ready]

    def replace(self, dead: LocalWorker) -> None:
        self.workers[dead.number] = self._new_worker(dead.number)
        self.deaths.append((dead.number, dead.header.status))
        del self.deaths[:-_MOST_UNTOLD]
        dead.close()
        log.warning(
            "data worker %d (process %d) ended with status %d, and has been replaced",
            *(dead.number, dead.header.pid, dead.header.status),
        )

    def rescale(self, use: Use) -> list[LocalWorker]:
        """Returns those that it has ended, whose reads are for the caller to hand on."""
        self.scaling = rescale(self.scaling, use, len(self.workers))
        if self.scaling.size != len(self.workers):
            self.decisions.append(self.scaling)
        while len(self.workers) < self.scaling.size:
            self.workers.append(self._new_worker(len(self.workers)))
        ended = self.workers[self.scaling.size :]
        del self.workers[self.scaling.size :]
        self._let_finish(ended)
        for worker in ended:
            worker.kill()
            worker.close()
        return ended

    def close(self) -> None:
        try:
            self._let_finish(self.workers)
        finally:
            self._end_template()
            for worker in self.workers:
                worker.close()

    def _let_finish(self, workers: list[LocalWorker]) -> None:
        """One that is killed in the middle of a record may hold a lock that the trainer needs."""
        if self._template is not None and self._template.shares_locks:
            for worker in workers:
                with suppress(OSError):
                    worker.socket.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + _LAST_CHUNK_SECONDS
            for worker in workers:
                worker.wait_until_stopped(deadline)

    def _new_worker(self, number: int) -> LocalWorker:
        try:
            if self._template is not None and _has_ended(self._template.socket):
                self._end_template()
            self._template = self._template or self._start()
            return LocalWorker(number, self._template.socket)
        except OSError as error:
            raise DataError(
                f"the loader cannot start a data worker: {error}. Check this host's limits."
            ) from None

    def _end_template(self) -> None:
        if self._template is not None:
            started, self._template = self._template, None
            for kill in (os.killpg, os.kill):  # A new fork has yet to make its group.
                with suppress(ProcessLookupError, PermissionError):
                    kill(started.pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                started.wait()
            started.socket.close()


def _has_ended(template: socket.socket) -> bool:
    """It never writes, so anything to read is the end."""
    poller = select.poll()
    poller.register(template, select.POLLIN)
    return bool(poller.poll(0))
