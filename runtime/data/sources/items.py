"""Anything with `__len__` and `__getitem__`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from runtime.data.sources.base import Indexable, Item, Tracker
from runtime.data.sources.content import describe_columns, describe_content
from runtime.data.sources.fetching import GROUP_RECORDS, fetch_group, fetches_groups
from runtime.wire.pb.data_pb2 import SourceMap

_Read = Callable[[Sequence[int], Tracker], Iterator[Item]]


class Items(Indexable):
    def __init__(self, items: Any) -> None:
        self.items = items
        self.length = len(items)
        self.keeps_records = not isinstance(items, range)

    def fingerprint(self) -> str:
        return repr(self.items) if isinstance(self.items, range) else f"{self.length} items"

    def source_map(self) -> SourceMap:
        return SourceMap(kind="items")

    def content(self) -> dict[str, str]:
        if isinstance(self.items, range):
            return {}
        return {"content": describe_content(self.items), "columns": describe_columns(self.items)}

    def user_objects(self) -> dict[str, Any]:
        return {"items": self.items}

    def datasets(self) -> Sequence[Any]:
        return (self.items,)

    @property
    def reads_groups(self) -> bool:
        return self.keeps_records and fetches_groups(self.items)

    def read(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        read = self._read_groups if self.reads_groups else self._read_each
        return self._excusing(read, indices, tracker) if tracker.excused else read(indices, tracker)

    @staticmethod
    def _excusing(read: _Read, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        while indices:
            try:
                return (yield from read(indices, tracker))
            except Exception:
                if not tracker.is_excused:
                    raise
            failed = tracker.record
            indices = indices[indices.index(failed) + 1 :]
            yield (failed,), None

    def _read_each(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        items = self.items
        for index in indices:
            tracker.record = index
            yield (index,), items[index]

    def _read_groups(self, indices: Sequence[int], tracker: Tracker) -> Iterator[Item]:
        for start in range(0, len(indices), GROUP_RECORDS):
            group = indices[start : start + GROUP_RECORDS]
            records = fetch_group(self.items, group)
            for index in group:
                tracker.record = index
                yield (index,), next(records)
