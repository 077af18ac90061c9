"""Sessions, graphs and variables on `perdure worker`s, which outlive their processes.

    with Session("127.0.0.1:2222") as session:
        table = session.variable("embeddings", shape=(100_000, 64), stddev=0.01)
        rows = table.gather([3, 14, 15])
        table.apply_gradient(Adagrad(0.05), rows * 0.1, indices=[3, 14, 15])

The names below are public. The modules of this package are not.
"""

from typing import TYPE_CHECKING

from eventstore.status import Code, StatusError
from runtime.exports import lazy_exports

if TYPE_CHECKING:
    from runtime.sessions.client import WorkerClient
    from runtime.sessions.graph import Graph, Node
    from runtime.sessions.optimizers import SGD, Adagrad, Adam, Ftrl, Momentum
    from runtime.sessions.results import Device, LogEntry, SessionInfo
    from runtime.sessions.session import Session
    from runtime.sessions.steps import PartialRun, Step
    from runtime.sessions.variables import Variable

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Code",
    "Device",
    "Ftrl",
    "Graph",
    "LogEntry",
    "Momentum",
    "Node",
    "PartialRun",
    "Session",
    "SessionInfo",
    "StatusError",
    "Step",
    "Variable",
    "WorkerClient",
]
_MODULES = ".results", ".client", ".graph", ".optimizers", ".steps", ".variables", ".session"
__getattr__ = lazy_exports(__name__, __all__, *_MODULES)
