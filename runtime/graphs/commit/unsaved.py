"""What steps have changed since the last save, under `--save-variables-every`.

None of this is journaled state. It lies over that state, and is lost with the process.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from google.protobuf.message import Message

from runtime.graphs.step_records import StepRecords
from runtime.graphs.variables.tables import Name, Table
from runtime.graphs.variables.transaction import Change
from runtime.wire.tensors import Array


@dataclass
class _Variable:
    table: Table
    dirty_rows: Array | None  # A mask of the rows that differ from the journal's. None for all.
    changed_at: int = 0  # The count of commits, when it last changed.


class Captured(NamedTuple):
    """A variable as a save found it."""

    name: Name
    table: Table
    dirty_rows: Array | None


class Unsaved:
    def __init__(self) -> None:
        self.records = StepRecords()
        self.notes: list[Message] = []  # Events that go with the next save.
        self.draws: dict[tuple[str, str, str], int] = {}  # By session, graph and node.
        self.commits = 0
        self.saved_commits = 0
        self._variables: dict[Name, _Variable] = {}

    def table(self, name: Name) -> Table | None:
        variable = self._variables.get(name)
        return None if variable is None else variable.table

    def names(self) -> Iterable[Name]:
        return self._variables

    def adopt(self, name: Name, copy: Array, updates: int) -> None:
        """Begin with a copy of a journaled value, so that its rows can change in place."""
        table = Table(copy, updates, is_open=True)
        self._variables[name] = _Variable(table, np.zeros(len(copy), bool))

    def write(self, changes: Sequence[Change]) -> None:
        self.commits += 1
        for name, rows, value, updates, *_ in changes:
            if rows is None:
                self._variables[name] = _Variable(Table(value, updates), None, self.commits)
                continue
            variable = self._variables[name]
            variable.table.put(rows, value)
            variable.table.updates, variable.changed_at = updates, self.commits
            if variable.dirty_rows is not None:
                variable.dirty_rows[rows] = True

    def drop(self, is_gone: Callable[[Name], bool]) -> None:
        self._variables = {n: each for n, each in self._variables.items() if not is_gone(n)}

    def capture(self) -> list[Captured]:
        """Every variable that has changed. Its rows count as clean from now on."""
        captured = []
        for name, variable in self._variables.items():
            if variable.changed_at > self.saved_commits:
                captured.append(Captured(name, variable.table.freeze(), variable.dirty_rows))
                shape = variable.table.array.shape
                variable.dirty_rows = np.zeros(shape[0], bool) if shape else None
        return captured

    def save_failed(self, captured: Sequence[Captured]) -> None:
        for name in {each.name for each in captured} & self._variables.keys():
            self._variables[name].dirty_rows = None
