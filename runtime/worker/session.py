"""The live half of a session. Whatever a session holds in memory hangs from here."""

from collections.abc import Mapping

from eventstore.status import StatusError
from runtime.cluster.names import on_task
from runtime.graphs.execution.compiler import Place
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.execution.timeline import StepLog
from runtime.graphs.service import GraphService
from runtime.wire.pb.sessions_journal_pb2 import Session
from runtime.worker.state import WorkerState


class WorkerSession:
    """Made once the session's creation is durable, and closed once its end is."""

    def __init__(self, definition: Session, worker: WorkerState, shared: GraphService) -> None:
        self.handle = definition.handle
        self.definition = definition
        self.log = StepLog(enabled=worker.logging)
        self._worker, self._checkpoints = worker, shared.options.checkpoint_dir
        self.graphs = GraphMgr(self, shared.committer, shared.rendezvous)

    def place(self) -> Place:
        definition, own = self.definition, self._worker.devices[0]
        device = on_task(own.name, definition.worker_name)
        return Place(device, self.handle if definition.isolated else "", self._checkpoints)

    def peers(self) -> Mapping[str, str]:
        return self.definition.peers or self._worker.defaults.peers

    def close(self, reason: StatusError) -> None:
        """Free everything, even if a call in progress still refers to this session."""
        self.graphs.close(reason)
        self.log.enabled = False
        self.log.clear()
