"""The live half of a session. Whatever a session holds in memory hangs from here."""

from collections.abc import Mapping

from eventstore.status import StatusError
from runtime.cluster.names import on_task
from runtime.graphs.execution.compiler import Place
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.service import GraphService
from runtime.wire.pb.core_pb2 import DeviceStepStats
from runtime.wire.pb.sessions_journal_pb2 import Session
from runtime.worker.state import WorkerState

MAX_LOG_BYTES = 4 << 20


class StepLog:
    """Timings by step, kept while logging is on. When it is full, the oldest step goes."""

    def __init__(self, *, enabled: bool) -> None:
        self.enabled = enabled
        self._steps: dict[int, list[DeviceStepStats]] = {}
        self._bytes = 0

    def record(self, step_id: int, stats: DeviceStepStats) -> None:
        if not self.enabled:
            return
        self._steps.setdefault(step_id, []).append(stats)
        self._bytes += stats.ByteSize()
        while self._bytes > MAX_LOG_BYTES:
            oldest = self._steps.pop(next(iter(self._steps)))
            self._bytes -= sum(entry.ByteSize() for entry in oldest)

    def retrieve(self, step_ids: set[int]) -> dict[int, list[DeviceStepStats]]:
        """Leaves the log as it is, so that a caller whose reply was lost can ask again."""
        return {step_id: stats for step_id, stats in self._steps.items() if step_id in step_ids}

    def clear(self) -> None:
        self._steps.clear()
        self._bytes = 0


class WorkerSession:
    """Made once the session's creation is durable, and closed once its end is."""

    def __init__(self, definition: Session, worker: WorkerState, shared: GraphService) -> None:
        self.handle = definition.handle
        self.definition = definition
        self.log = StepLog(enabled=worker.logging)
        self._worker = worker
        self.graphs = GraphMgr(self, shared.committer, shared.rendezvous)

    def place(self) -> Place:
        definition, own = self.definition, self._worker.devices[0]
        device = on_task(own.name, definition.worker_name)
        return Place(device, self.handle if definition.isolated else "")

    def peers(self) -> Mapping[str, str]:
        return self.definition.peers or self._worker.defaults.peers

    def close(self, reason: StatusError) -> None:
        """Free everything, even if a call in progress still refers to this session."""
        self.graphs.close(reason)
        self.log.enabled = False
        self.log.clear()
