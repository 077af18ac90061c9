"""A throw-away Postgres server, run from the system's own binaries, on loopback."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from runtime.errors import ConfigError
from runtime.processes import PARENT_VARIABLE, follow_parent
from runtime.scratch import temporary_folder

from .free_ports import free_addresses

INSTALL_HINT = "Postgres's server programs were not found. On Debian: apt-get install postgresql"
_SETTINGS = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"]
# Given `user=`, `subprocess` forks, and gRPC's threads now and then crash a forked child.
_BECOME_USER = """
import os, shutil, sys
user, group, *command = sys.argv[1:]
program = shutil.which(command[0])
os.setgroups([]); os.setgid(int(group)); os.setuid(int(user))
os.execv(program, command)
"""


def find_binaries() -> Path | None:
    """The folder that holds `initdb`. Debian keeps it off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in installed), key=lambda p: float(p.parent.name), default=None)


class ScratchPostgres:
    """Runs with Postgres's default durability. Use it as a context manager."""

    def __init__(
        self,
        parent: Path | None = None,
        settings: Sequence[str] = (),
        *,
        replica_of: "ScratchPostgres | None" = None,
    ) -> None:
        binaries = find_binaries()
        if binaries is None:
            raise ConfigError(INSTALL_HINT)
        self._binaries = binaries
        self._settings = [*_SETTINGS, *settings]
        parent = parent or temporary_folder()
        self.folder = Path(tempfile.mkdtemp(prefix="perdure-postgres-", dir=parent))
        self._primary = replica_of
        self.password: str = replica_of.password if replica_of else secrets.token_hex(12)
        self.port = free_addresses(1)[0].port
        self._process: subprocess.Popen[Any] | None = None
        self.as_user: list[str] = []  # Before a command, runs it as the server's user.
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            ids = str(user.pw_uid), str(user.pw_gid)
            self.as_user = [sys.executable, "-I", "-S", "-c", _BECOME_USER, *ids]

    def __enter__(self) -> Self:
        self._sweeper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self.folder],
            env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
            start_new_session=True,  # Out of reach of whatever kills our process group.
        )
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._sweeper.kill()
        self._sweeper.wait()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://perdure:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        command = [f"{self._binaries}/postgres", "-D", "data", "-p", str(self.port)]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*self.as_user, *command, *(f"--{setting}" for setting in self._settings)],
                stdout=log,
                stderr=log,
                cwd=self.folder,
            )
        probe = [f"{self._binaries}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        deadline = time.monotonic() + 120
        while subprocess.run(probe, check=False).returncode != 0:
            if self._process.poll() is not None or time.monotonic() > deadline:
                said = (self.folder / "log").read_text()[-500:]
                raise ConfigError(f"the scratch Postgres did not start: {said}")
            time.sleep(0.02)

    def stop(self) -> None:
        """Stop as in a crash: no checkpoint, and connections dropped wherever they are."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def _initialise(self) -> None:
        if self._primary is not None:
            self._run("pg_basebackup", f"-D data -R -N -c fast -d {self._primary.url()}")
            return
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)  # The folder itself is private.
        options = "-D data -U perdure --pwfile=password -A scram-sha-256 -E UTF8 --no-locale -N"
        self._run("initdb", options)

    def _run(self, program: str, options: str) -> None:
        command = [*self.as_user, f"{self._binaries}/{program}", *options.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=self.folder)
        if done.returncode != 0:
            raise ConfigError(f"{program} failed: {done.stderr.strip()}")


def _sweep_after_parent(folder: Path) -> None:
    """Postgres would outlive an owner that is killed outright, so a process stays to end it."""
    orphaned = threading.Event()
    follow_parent(orphaned.set)
    orphaned.wait()
    with suppress(OSError, ValueError):  # It was not running.
        server = int((folder / "data/postmaster.pid").read_text().partition("\n")[0])
        # The number may be another process's by now. In initdb's use of the file it is negative.
        if server > 0 and Path(f"/proc/{server}/cwd").samefile(folder / "data"):
            os.kill(server, signal.SIGQUIT)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep_after_parent(Path(sys.argv[1]))
