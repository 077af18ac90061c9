"""When each node of a step began and ended, for whoever asks for step statistics."""

import time

from runtime.graphs.execution.compiler import Node
from runtime.wire.pb.core_pb2 import DeviceStepStats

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


class Timeline:
    def __init__(self) -> None:
        self._began: dict[Node, int] = {}
        self._ended: dict[Node, int] = {}

    def begin(self, node: Node) -> None:
        self._began[node] = time.time_ns() // 1000

    def end(self, node: Node) -> None:
        self._ended[node] = time.time_ns() // 1000

    def stats(self, device: str) -> DeviceStepStats:
        stats = DeviceStepStats(device=device)
        for node, ended in list(self._ended.items()):
            micros = max(0, ended - self._began[node])
            inputs = ", ".join(source.name for source, _ in node.inputs)
            stats.node_stats.add(
                node_name=node.name,
                all_start_micros=self._began[node],
                op_end_rel_micros=micros,
                all_end_rel_micros=micros,
                timeline_label=f"{node.name} = {node.op}({inputs})",
            )
        return stats
