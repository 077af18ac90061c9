"""Where a trainer has got to, in memory that it shares with its agent.

That outlives a crash as a message would, and wakes nobody in each step.
"""

import ctypes
import mmap
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Self

from runtime.scratch import anonymous_file

_RECORDS_NAMED = 256


class StepStatus(ctypes.Structure):
    _fields_ = (
        ("_steps_begun", ctypes.c_int64),
        ("record_count", ctypes.c_int64),
        ("_records", ctypes.c_int64 * _RECORDS_NAMED),
        ("is_in_step", ctypes.c_bool),
        ("has_stepped", ctypes.c_bool),  # In the latest round.
    )
    _steps_begun: int
    record_count: int
    is_in_step: bool
    has_stepped: bool

    @classmethod
    def shared_over(cls, connection: Connection) -> Self:
        with anonymous_file() as file:
            file.truncate(ctypes.sizeof(cls))
            send_handle(connection, file.fileno(), None)
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    @classmethod
    def received_over(cls, connection: Connection) -> Self:
        with open(recv_handle(connection), "r+b", buffering=0) as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    @property
    def step(self) -> int | None:
        """The latest that it began."""
        return self._steps_begun - 1 if self._steps_begun else None

    @property
    def records(self) -> list[int]:
        """The first of that step's."""
        return list(self._records[: self.record_count])

    def enter_step(self, number: int, records: Sequence[int]) -> None:
        named = records[:_RECORDS_NAMED]
        self._records[: len(named)] = named
        self._steps_begun, self.record_count = number + 1, len(records)
        self.is_in_step = True

    def leave_step(self, *, is_done: bool) -> None:
        self.is_in_step, self.has_stepped = False, is_done
