"""Starting a template: as a new interpreter that gets a pickle, or as a fork of the trainer."""

import fcntl
import gc
import operator
import os
import pickle
import signal
import socket
import stat
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from runtime.data.encoding.programs import WORKER_ENVIRONMENT, Unpacked
from runtime.data.local import template
from runtime.data.pipeline.pipeline import Pipeline
from runtime.scratch import anonymous_file
from runtime.wire.token import TOKEN_VARIABLE


class Started(NamedTuple):
    pid: int  # It leads a process group.
    wait: Callable[[], object]


Start = Callable[[socket.socket], Started]  # Takes the template's end of its socket.


def spawn(program: bytes, imports: Sequence[str], theirs: socket.socket) -> Started:
    environment = {**WORKER_ENVIRONMENT, **os.environ}
    environment.pop(TOKEN_VARIABLE, None)
    with anonymous_file() as file:
        pickle.dump((program, imports), file)
        file.flush()
        descriptors = theirs.fileno(), file.fileno()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", template.__name__, *map(str, descriptors)],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=2,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the trainer.
        )
    return Started(process.pid, process.wait)


def fork(pipelines: Sequence[Pipeline], theirs: socket.socket) -> Started:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # Or what it holds would be written again.
            stream.flush()
    if (pid := os.fork()) == 0:
        _become_template(pipelines, theirs)
    return Started(pid, lambda: os.waitpid(pid, 0))


def _become_template(pipelines: Sequence[Pipeline], theirs: socket.socket) -> NoReturn:
    def load() -> Unpacked:
        _reopen_files()
        return Unpacked.of(pipelines, [])

    try:
        # The trainer's garbage must not be finalised here: it may own CUDA memory or gRPC calls.
        gc.freeze()
        os.setsid()
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        _hang_up_sockets(keep=theirs.fileno())
        _call("multiprocessing.util", "_run_after_forkers")  # Its proxies then connect anew.
        _call("torch", "set_num_threads", 1)  # OpenMP's threads do not survive a fork.
        _call("sys", "stdout.reconfigure", line_buffering=True)
        template.serve(theirs, load)
    finally:
        os._exit(1)


def _call(module: str, name: str, *arguments: Any, **options: Any) -> None:
    with suppress(KeyError, AttributeError):
        operator.attrgetter(name)(sys.modules[module])(*arguments, **options)


def _descriptors(is_wanted: Callable[[int], bool]) -> list[int]:
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # One was the listing's own.
            found += [descriptor] * (descriptor > 2 and is_wanted(os.fstat(descriptor).st_mode))
    return found


def _hang_up_sockets(keep: int) -> None:
    """Held here, the trainer's would hide its death from its peers, and mix up their replies.

    Their numbers stay taken, since the objects that own them may yet close them.
    """
    sockets = _descriptors(stat.S_ISSOCK)
    with open(os.devnull, "rb") as nothing:
        for descriptor in sockets:
            if descriptor != keep:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _reopen_files() -> None:
    """A fork shares its place in each file, so one worker's seek would move another's read."""
    for descriptor in _descriptors(stat.S_ISREG):
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        if not flags & (os.O_WRONLY | os.O_APPEND):
            with suppress(OSError):
                own = os.open(f"/proc/self/fd/{descriptor}", flags & os.O_ACCMODE)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, inheritable=False)
                os.close(own)
