"""A worker's state with its tensors in brief, where reflection would spell out every byte."""

from typing import Any

from runtime.sessions.state import MACHINE, WorkerState
from runtime.wire.pb.sessions_journal_pb2 import WorkerSnapshot

from .plain import Tensor, plain


def outline(state: WorkerState) -> dict[str, Any]:
    whole = WorkerSnapshot()
    for part in MACHINE.capture(state):
        assert isinstance(part, WorkerSnapshot)
        if not (part.graphs.variables or part.graphs.pieces or part.graphs.staged):
            whole.MergeFrom(part)
    shown = plain(whole)
    graphs: dict[str, Any] = shown.pop("graphs")
    for unshown in ("pieces", "staged", "spent_requests"):
        del graphs[unshown]
    graphs["graphs"] = [each["registered"] | each.get("found", {}) for each in graphs["graphs"]]
    graphs["variables"] = [
        {**name._asdict(), "updates": table.updates, "value": Tensor.of(table.array)}
        for name, table in state.graphs.variables.items()
    ]
    return shown | graphs
