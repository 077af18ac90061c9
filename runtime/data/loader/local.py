"""A dispatcher and data workers on this host, for a loader that was given none."""

import fcntl
import functools
import os
import shutil
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from eventstore.databases.location import parse_location
from runtime.errors import ConfigError
from runtime.processes import ServerProcess, StartError, journal_setting
from runtime.scratch import local_temporary_folders
from runtime.supervisor import Supervisor
from runtime.wire.token import TOKEN_VARIABLE, load_token, new_token

_FOLDER_PREFIX = "perdure-loader-"
_TEMPORARY_RETAIN = "32MB"

# A pipeline's id depends on the token, so with one for each loader no two would share an id.
_process_token = functools.cache(new_token)


class LocalService:
    def __init__(
        self,
        workers: int,
        journal: str | None,
        suffix: str,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`suffix` goes in the streams' names, so that several loaders can share a journal."""
        self.token = _process_token()
        if journal is not None:
            # A pipeline's id rests on its signature, so only one token lets a journal reuse it.
            with suppress(ConfigError):
                self.token = load_token()
        location = None if journal is None else parse_location(journal)
        self._is_temporary = journal is None
        self._supervisor = Supervisor()
        self._folder = _make_folder(holds_journal=self._is_temporary)
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self._folder / "in-use").touch()
        env = {
            **(environment or {}),
            TOKEN_VARIABLE: self.token,
            **journal_setting(location or self._folder / "journal.db"),
            "PERDURE_LOG_LEVEL": "warning",
            **({"PERDURE_RETAIN": _TEMPORARY_RETAIN} if self._is_temporary else {}),
        }
        try:
            dispatcher = ServerProcess(
                ["dispatcher", f"--stream=dispatcher{suffix}"], env=env, log=self._folder / "log"
            )
            self._supervisor.start([dispatcher])
            self.address = dispatcher.address
            # These share our standard error, where the prints of user code belong.
            command = ["data-worker", f"--dispatcher={self.address}"]
            streams = [f"--stream=data-worker{suffix}/{number}" for number in range(workers)]
            self._supervisor.start(
                [ServerProcess([*command, s], env=env, keep_port=False) for s in streams]
            )
        except BaseException as error:
            self.close()
            if isinstance(error, StartError) and "is owned by" in str(error):
                raise StartError(
                    f"another running loader uses the journal {location} in the same way. "
                    "Give each loader its own job= name, or its own journal."
                ) from None
            raise

    def close(self) -> None:
        # A clean stop only matters to someone who will read the journal.
        self._supervisor.stop(signal.SIGKILL if self._is_temporary else signal.SIGTERM)
        shutil.rmtree(self._folder, ignore_errors=True)
        os.close(self._lock)


def _make_folder(*, holds_journal: bool) -> Path:
    for parent in local_temporary_folders():
        _remove_abandoned_folders(parent)
        with suppress(OSError):  # It may be full.
            return Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent))
    if holds_journal:
        raise StartError(
            "the loader found no local folder to write its temporary journal in. Set TMPDIR to "
            "one, or pass journal= with a Postgres URL."
        )
    _remove_abandoned_folders(Path(tempfile.gettempdir()))
    return Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))


def _remove_abandoned_folders(parent: Path) -> None:
    """Clear up after trainers that were killed. Their locks died with them."""
    for marker in parent.glob(f"{_FOLDER_PREFIX}*/in-use"):
        with suppress(OSError):
            descriptor = os.open(marker.parent, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(marker.parent)
            finally:
                os.close(descriptor)
