"""The records of recent steps, which let a resent step be answered and not run again."""

from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from runtime.wire.pb.graphs_journal_pb2 import StepRecord

# Replay must forget what the live process forgot, so these are part of the journal format.
MAX_STEPS = 4096
MAX_BYTES = 64 << 20
MAX_SPENT_REQUESTS = 4096


@dataclass
class StepRecords:
    # By step, oldest first, and then by graph: one step may run several.
    _steps: OrderedDict[int, dict[str, StepRecord]] = field(default_factory=OrderedDict)
    _bytes: int = 0
    # The requests whose records have gone. They were applied, and their results are lost.
    spent: OrderedDict[int, None] = field(default_factory=OrderedDict)

    def __iter__(self) -> Iterator[StepRecord]:
        return (record for records in self._steps.values() for record in records.values())

    def __contains__(self, step_id: int) -> bool:
        return step_id in self._steps

    def find(self, step_id: int, graph: str) -> StepRecord | None:
        records = self._steps.get(step_id)
        return None if records is None else records.get(graph)

    def put(self, given: StepRecord) -> None:
        record = StepRecord()
        record.CopyFrom(given)  # A part of a message would keep all of that message in memory.
        records = self._steps.setdefault(record.step_id, {})
        if record.graph in records:
            self._bytes -= records[record.graph].ByteSize()
        records[record.graph] = record
        self._bytes += record.ByteSize()
        self._steps.move_to_end(record.step_id)

    def trim(self, in_use: Container[int]) -> None:
        """The newest stays whatever its size, since it is the likeliest to be asked for."""
        while len(self._steps) > MAX_STEPS or self._bytes > MAX_BYTES:
            newest = next(reversed(self._steps))
            oldest = next((step for step in self._steps if step not in in_use), newest)
            if oldest == newest:
                return
            self.forget([oldest])

    def forget(self, step_ids: Iterable[int]) -> None:
        for step_id in step_ids:
            for record in self._steps.pop(step_id, {}).values():
                self._bytes -= record.ByteSize()
                for request_id in filter(None, [*record.earlier_request_ids, record.request_id]):
                    self.spent[request_id] = None
                while len(self.spent) > MAX_SPENT_REQUESTS:
                    self.spent.popitem(last=False)
