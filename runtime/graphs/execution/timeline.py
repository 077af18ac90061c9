"""When each node of a step began and ended, for whoever asks for step statistics."""

import time

from runtime.graphs.execution.compiler import Node
from runtime.wire.pb.core_pb2 import DeviceStepStats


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
