"""Following a variable's writes, to find where its elements stop being finite."""

import dataclasses
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from runtime.graphs.state import GRAPHS, GraphState
from runtime.graphs.variables.tables import Name
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, Stream
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.tensors import Array

WRITE_KINDS = ("StepCommitted", "VariablesSaved")


@dataclasses.dataclass
class Health:
    """Where one variable's elements are not finite."""

    # Sparse writes replace only some rows, so trouble is tracked by row.
    bad_rows: dict[str, Array] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return next((each for each in ("NaN", "infinite") if each in self.bad_rows), "finite")

    def write(self, rows: Array | None, value: Array) -> str:
        """Says what changed, if anything did."""
        value = tensors.widened(value)
        if value.dtype.kind not in "fc" or (not self.bad_rows and np.isfinite(value).all()):
            return ""
        was, value = str(self), np.atleast_1d(value)
        for trouble, test in (("NaN", np.isnan), ("infinite", np.isinf)):
            bad = np.flatnonzero(test(value).any(axis=tuple(range(1, value.ndim))))
            if rows is not None:
                bad = np.union1d(np.setdiff1d(self.bad_rows.get(trouble, bad[:0]), rows), rows[bad])
            self.bad_rows[trouble] = bad
        self.bad_rows = {trouble: bad for trouble, bad in self.bad_rows.items() if len(bad)}
        if str(self) == was:
            return ""
        if not self.bad_rows:
            return "became finite again"
        if rows is None and value.size == 1:
            return f"turned {self}"
        bad = self.bad_rows[str(self)]
        first = f"row {bad[0]}" if len(bad) == 1 else f"{len(bad):,} rows, from row {bad[0]}"
        return f"turned {self} ({first})"


class WriteReader:
    """Decodes one stream's writes. A large value comes ahead of its write, in pieces."""

    def __init__(self) -> None:
        self._staging = GraphState()

    def stage(self, entry: Entry) -> None:
        with suppress(KeyError):  # Its first piece was pruned.
            GRAPHS.kinds[entry.kind].apply(self._staging, entry.message)

    def rows_and_value(self, entry: Entry, write: pb.Write) -> tuple[Array | None, Array]:
        rows = tensors.decode(write.rows) if write.HasField("rows") else None
        if not write.staged:
            return rows, tensors.decode(write.value)
        dtype, shape = tensors.layout(write.value)
        staged = self._staging.staged.pop(write.staged, None)
        if staged is None:
            staged = entry.stream.replica_at(entry.position - 1).state.graphs.staged[write.staged]
        return rows, staged.buffer.view(dtype).reshape(shape)

    def pass_over(self, write: pb.Write) -> None:
        self._staging.staged.pop(write.staged, None)


def spoiling_writes(stream: Stream, names: Collection[Name]) -> dict[Name, Entry]:
    """For each variable, the last write that found it finite and left it otherwise."""
    reader, healths, found = WriteReader(), {name: Health() for name in names}, dict[Name, Entry]()
    for name, table in stream.earliest_state.graphs.variables.items():
        if name in healths:
            healths[name].write(None, table.array)
    for entry in stream.find(Search(kinds=["ValueStaged", *WRITE_KINDS])):
        if entry.kind == "ValueStaged":
            reader.stage(entry)
            continue
        for write in entry.message.writes:
            if (health := healths.get(name := Name.of(write.variable))) is None:
                reader.pass_over(write)
                continue
            was_sound = not (health.bad_rows and write.updates)  # An initialiser starts afresh.
            health.write(*reader.rows_and_value(entry, write))
            if was_sound and health.bad_rows:
                found[name] = entry
    return found
