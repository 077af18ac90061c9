"""The process that a loader's workers are forked from, and that ends them when the trainer ends.

It runs none of the user's code and has one thread, so it is always safe to fork. A dead worker's
replacement starts from the same state as the first did, and has nothing to import again.
"""

import ctypes
import functools
import gc
import importlib
import os
import pickle
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from runtime.data.encoding.programs import Unpacked, load_program
from runtime.data.local.arena import header_of
from runtime.data.local.worker import Worker

WORKER_NAME = "perdure-data"  # As `top` shows one.
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15


def serve(trainer: socket.socket, load: Callable[[], Unpacked]) -> NoReturn:
    """Fork a worker for each socket and arena that the trainer sends. Call it as a group leader."""
    workers: dict[int, list[int]] = {}
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    try:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake.fileno())
        poller = select.poll()
        for each in (trainer, woken):
            poller.register(each, select.POLLIN)
        while True:
            if woken.fileno() in dict(poller.poll()):
                woken.recv(4096)
                _reap(workers)
                continue
            if not (descriptors := socket.recv_fds(trainer, 1, 2)[1]):
                break
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (trainer, woken, wake):
                    each.close()
                _work(descriptors, [fd for own in workers.values() for fd in own], load)
            workers[pid] = descriptors
    except BaseException as error:
        if not isinstance(error, ConnectionError):
            traceback.print_exc()
    os.killpg(0, signal.SIGKILL)  # With whatever the user's code has started.
    os._exit(1)


def _work(own: list[int], others: list[int], load: Callable[[], Unpacked]) -> NoReturn:
    try:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            ctypes.CDLL(None).prctl(_PR_SET_NAME, WORKER_NAME.encode())
        for descriptor in others:
            os.close(descriptor)
        for descriptor in own:
            os.set_inheritable(descriptor, False)
        header_of(own[1]).pid = os.getpid()
        Worker(socket.socket(fileno=own[0]), own[1], load).run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap(workers: dict[int, list[int]]) -> None:
    for pid in list(workers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            channel, arena = workers.pop(pid)
            header_of(arena).status = os.waitstatus_to_exitcode(status)
            os.close(arena)
            # A child of the user's code may hold it open, so closing it would not be noticed.
            with socket.socket(fileno=channel) as theirs, suppress(OSError):
                theirs.shutdown(socket.SHUT_RDWR)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trainer = socket.socket(fileno=int(sys.argv[1]))
    for module in sys.argv[2:]:
        with suppress(ImportError):  # It may be on the trainer's own path, which a worker adopts.
            importlib.import_module(module)
    gc.freeze()  # Or each worker's collector would visit all of torch, and so copy its pages.
    for file in socket.recv_fds(trainer, 1, 1)[1]:  # None, if the trainer has ended.
        program, environment = pickle.loads(os.pread(file, os.fstat(file).st_size, 0))
        os.close(file)
        os.environ.clear()
        os.environ.update(environment)
        serve(trainer, functools.partial(load_program, program))


if __name__ == "__main__":
    main()
