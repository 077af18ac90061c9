"""Reading a variable that is too large for one message, as it was at one moment."""

import math

import numpy as np

from runtime.sessions.cluster_session import ClusterSession
from runtime.sessions.graph import Graph, Node
from runtime.sessions.steps import PartialRun
from runtime.wire.tensors import Array, DType

PIECE_BYTES = 32 << 20


class LargeRead:
    """A partial run reads the variable once, and each of its calls fetches a slice of that.

    A worker that restarts part-way runs it again, on a value that may have changed. So a random
    number comes with every piece, and if that changes the read begins again.
    """

    def __init__(self, task: str, name: str, dtype: DType, shape: tuple[int, ...]) -> None:
        graph, count, length = Graph(task), math.prod(shape), PIECE_BYTES // dtype.itemsize
        self._dtype, self._count = dtype, count
        value = graph.op("ReadVariableOp", graph.variable(name, dtype, shape=shape))
        flat = graph.op("Reshape", value, np.array([count]))
        drawn = graph.op("RandomUniform", np.array([2]), dtype=np.float64)
        self._pieces: dict[int, list[Node]] = {
            start: [
                graph.op("Slice", flat, np.array([start]), np.array([min(length, count - start)])),
                graph.op("Shape", value, out_type=np.int64),  # Another client may have changed it.
                graph.op("Identity", drawn),
            ]
            for start in range(0, count, length)
        }
        self._last = graph.op("NoOp")  # The last call's fetches are journaled, so it has none.

    def run(self, session: ClusterSession) -> Array:
        flat = np.empty(self._count, self._dtype)
        while (value := self._fill(session, flat)) is None:
            pass
        return value

    def _fill(self, session: ClusterSession, flat: Array) -> Array | None:
        """None unless all pieces came from one value."""
        fetches = [node for nodes in self._pieces.values() for node in nodes]
        draws = set()
        with PartialRun(session, [*fetches, self._last]) as run:
            for start, nodes in self._pieces.items():
                piece, shape, drawn = run.run(nodes)
                draws.add(drawn.tobytes())
                if len(draws) > 1:
                    return None
                flat[start : start + len(piece)] = piece
            run.run(self._last)
        return flat.reshape(shape)
