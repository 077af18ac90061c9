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
import threading
import weakref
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
    socket: socket.socket
    shares_locks: bool = False  # With the trainer, as a fork does those of `multiprocessing`.


Start = Callable[[], Started]

_lifelines: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()
_started_ahead: dict[tuple[str, ...], Started] = {}  # By the variables that it started with.


def _drop_lifelines() -> None:
    """A template ends when the trainer's end of its socket closes, so no fork may hold that."""
    _started_ahead.clear()
    for lifeline in list(_lifelines):
        lifeline.close()


os.register_at_fork(after_in_child=_drop_lifelines)


def start_ahead() -> None:
    """For a spare trainer, so that its first loader need not wait for an import of torch."""
    _started_ahead[_start_up_variables()] = _new_interpreter(["torch"])


def spawn(program: bytes, imports: Sequence[str]) -> Started:
    started = _started_ahead.pop(_start_up_variables(), None) or _new_interpreter(imports)
    with anonymous_file() as file, suppress(ConnectionError):  # The pool notices if it has ended.
        pickle.dump((program, _environment()), file)
        file.flush()
        socket.send_fds(started.socket, [b"p"], [file.fileno()])
    return started


def _environment() -> dict[str, str]:
    environment = {**WORKER_ENVIRONMENT, **os.environ}
    environment.pop(TOKEN_VARIABLE, None)
    return environment


def _start_up_variables() -> tuple[str, ...]:
    """Those that a process must have from its start."""
    names = (name for name in os.environ if name.startswith(("PYTHON", "LD_")))
    return tuple(sorted(f"{name}={os.environ[name]}" for name in names))


def _new_interpreter(imports: Sequence[str]) -> Started:
    ours, theirs = _socket_pair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", template.__name__, str(theirs.fileno()), *imports],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,
            env=_environment(),
            start_new_session=True,  # Ctrl-C is for the trainer.
        )
    return Started(process.pid, process.wait, ours)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    _lifelines.add(ours)
    return ours, theirs


def fork(pipelines: Sequence[Pipeline]) -> Started:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # Or what it holds would be written again.
            stream.flush()
    ours, theirs = _socket_pair()
    with theirs:
        if (pid := os.fork()) == 0:
            _become_template(pipelines, theirs)
    return Started(pid, lambda: os.waitpid(pid, 0), ours, shares_locks=True)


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
        if (progress_bars := sys.modules.get("tqdm.std")) is not None:
            _unshare_lock(progress_bars.tqdm)
        template.serve(theirs, load)
    finally:
        os._exit(1)


def _call(module: str, name: str, *arguments: Any, **options: Any) -> None:
    with suppress(KeyError, AttributeError):
        operator.attrgetter(name)(sys.modules[module])(*arguments, **options)


def _unshare_lock(progress_bar: Any) -> None:
    """Hugging Face takes it for each record. A worker killed just then would hang the trainer."""
    progress_bar.set_lock(threading.RLock())
    for subclass in progress_bar.__subclasses__():
        _unshare_lock(subclass)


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
