"""Deciding when a record is to blame for the death of the process that was working on it."""

import signal
import time
from collections import Counter
from collections.abc import Callable

from eventstore.status import StatusError
from runtime.data.errors import DataError
from runtime.wire.pb.data_pb2 import Failure

# A kill from outside may be the kernel's answer to the record's use of memory, or mere bad luck.
MAX_CRASHES = 3
MAX_KILLS = 6
# On the error of a read for which no process could be started. Another worker may do better.
CANNOT_START = "type.googleapis.com/perdure.data.CannotStart"
START_PATIENCE_SECONDS = 4.0
# Slurm and systemd send these to every process at once. No record is to blame for them.
PREEMPTION_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
STALL_SECONDS = 5  # A record that has taken this long is named.
# How long user code may go on computing for a reader that has left, while others wait.
ORPHAN_SECONDS = 30.0


class Failures:
    def __init__(self, locate: Callable[[int], str]) -> None:
        self._locate = locate
        self._crashes: Counter[int | None] = Counter()
        self._cannot_start_since: float | None = None

    def note_progress(self) -> None:
        self._cannot_start_since = None

    def judge_error(self, error: StatusError) -> None:
        """Raise `DataError` once no worker has been able to start a process for a while."""
        if CANNOT_START in error.payloads:
            since = self._cannot_start_since = self._cannot_start_since or time.monotonic()
            if time.monotonic() - since > START_PATIENCE_SECONDS:
                raise DataError(f"the data worker {error.message}. Check its host's limits.")

    def judge(self, failure: Failure) -> None:
        """Raise `DataError`, unless another try is in order."""
        record = failure.record if failure.HasField("record") else None
        if not failure.HasField("crash"):
            raise DataError(failure.message, record)
        self._crashes[record] += 1
        tries = self._crashes[record]
        if tries >= (MAX_KILLS if failure.crash == -signal.SIGKILL else MAX_CRASHES):
            what = "loading the pipeline" if record is None else self._locate(record)
            advice = "Iterate the dataset in the trainer to debug it, or filter the record out."
            raise DataError(
                f"{what} ended the data worker's process {tries} times, "
                f"{how_it_ended(failure.crash)}. "
                + (
                    "The data worker's standard error has what it said."
                    if record is None
                    else advice
                ),
                record,
            )


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"with exit status {status}"
    hint = " (it may have run out of memory)" if status == -signal.SIGKILL else ""
    return f"by signal {-status}, {signal.strsignal(-status)}{hint}"
