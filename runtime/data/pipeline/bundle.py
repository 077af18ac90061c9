"""The pipelines of one dataset: one, or one for each source of a mix.

Each source counts its own indices from 0. The dataset's index of a record adds the source's base.
"""

import bisect
import itertools
from collections.abc import Iterable, Sequence

from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.sources.base import SPLIT_SHIFT, Indexable, map_parts
from runtime.wire.pb.data_pb2 import SourceMap

MAX_SOURCES = 1024
_BASE_STEP = 1 << 52


class Bundle:
    def __init__(self, pipelines: Sequence[Pipeline]) -> None:
        self.pipelines = pipelines
        self._ends = [
            p.source.length if isinstance(p.source, Indexable) else p.source.splits << SPLIT_SHIFT
            for p in pipelines
        ]
        widths = (max(-(-end // _BASE_STEP), 1) * _BASE_STEP for end in self._ends[:-1])
        self.bases = [0, *itertools.accumulate(widths)]
        if len(pipelines) > MAX_SOURCES or self.bases[-1] + self._ends[-1] > 2**63:
            raise ValueError(
                f"a mix has at most {MAX_SOURCES:,} sources, and 2**63 source indices in all. "
                "Join sources that have one weight for each byte, by giving one all their files."
            )

    def source_of(self, index: int) -> tuple[int, int]:
        """The source's number, and its own index of the record."""
        number = max(bisect.bisect_right(self.bases, index) - 1, 0)
        base, end = self.bases[number], self._ends[number]
        if not 0 <= index - base < end:
            raise ValueError(f"index must be from {base:,} to {base + end - 1:,}, not {index:,}")
        return number, index - base

    def by_source(self, indices: Iterable[int]) -> dict[int, list[int]]:
        """Each source's own indices of these records."""
        found: dict[int, list[int]] = {}
        for number, own in map(self.source_of, indices):
            found.setdefault(number, []).append(own)
        return found

    def locate(self, index: int) -> str:
        number, own = self.source_of(index)
        return self._in_source(number) + self.pipelines[number].source.locate(own)

    def blame_for_crash(self, index: int) -> str:
        number = bisect.bisect_right(self.bases, index) - 1
        record = index - self.bases[number]
        return self._in_source(number) + self.pipelines[number].blame(record, crashed=True)

    def source_map(self) -> SourceMap:
        maps = [pipeline.source_map() for pipeline in self.pipelines]
        if len(maps) == 1:
            return maps[0]
        described = map_parts("mix", map(self._in_source, range(len(maps))), self.bases)
        described.sources.extend(maps)
        return described

    def _in_source(self, number: int) -> str:
        return f"source {number}, " if len(self.pipelines) > 1 else ""
