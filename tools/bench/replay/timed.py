"""One command in a process of its own, so that its time and memory are its own."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from eventstore.history.reader import StreamReader
from eventstore.journal import list_streams, open_journal
from eventstore.replica import Replica
from runtime.errors import ConfigError
from runtime.replay.roles import ROLES

from ...children import PYTHON
from ...replay import command
from ..usage import own_peak_megabytes

FULL_REPLAY = "full-replay"


class Cost(NamedTuple):
    # Processor time, which others on the machine disturb least: the journal is in the page cache.
    # It leaves out Python's start and imports, which no length of journal changes.
    seconds: float
    megabytes: float  # The whole process's peak.


def run(*arguments: object) -> Cost:
    program = [*PYTHON, "-c", f"import {__name__} as job; job.main()"]
    ended = subprocess.run(
        [*program, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if ended.returncode:
        raise ConfigError(f"`replay {arguments[0]}` failed: {ended.stderr.strip()}")
    return Cost(*json.loads(ended.stderr.splitlines()[-1]))


def main() -> None:
    started, status = time.process_time(), None
    if sys.argv[1] == FULL_REPLAY:
        _replay_everything(Path(sys.argv[2]))
    else:
        status = command.main(sys.argv[1:], standalone_mode=False)
    print(json.dumps([time.process_time() - started, own_peak_megabytes()]), file=sys.stderr)
    sys.exit(status)


def _replay_everything(path: Path) -> None:
    """What the servers would do to start, if there were no snapshots."""
    with open_journal(path, read_only=True) as database:
        for stream in list_streams(database):
            replica = Replica.empty(ROLES[stream.role].machine, stream.identity)
            replica.replay(StreamReader(database, stream.name).records(replica.head))
