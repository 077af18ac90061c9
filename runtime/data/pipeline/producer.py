"""A pipeline in the process that computes it."""

import functools

from runtime.data.errors import DataError
from runtime.data.pipeline.part_production import PartProduction
from runtime.data.pipeline.parts import Parts
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.production import Production
from runtime.data.pipeline.spans import Span
from runtime.data.pipeline.user_code import UserCode
from runtime.data.sources.base import Streamed, Tracker

MAX_SHARES = 65_536


class Producer:
    """Make one for all the spans that will be computed: what it works out takes time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.code = UserCode(pipeline)

    @functools.cached_property
    def _parts(self) -> Parts:
        return Parts(self.pipeline)

    def produce(self, span: Span, tracker: Tracker) -> Production:
        if span.end > (self._count_splits(span), 0):
            raise DataError(f"the dataset has no split {span.end_split}")
        if span.shares:
            return PartProduction(self.pipeline, span, tracker, self.code, self._parts)
        return Production(self.pipeline, span, tracker, self.code)

    def _count_splits(self, span: Span) -> int:
        if not span.shares:
            return self.pipeline.layout.splits
        if span.shares > MAX_SHARES or not isinstance(self.pipeline.source, Streamed):
            return 0
        return len(self._parts.of_epoch(span.epoch, span.shares).parts)
