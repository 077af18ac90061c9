"""One rank of a loader, with its splits computed in this process. It is quick enough to fuzz."""

import json

from runtime.data.loader.passes import LanePass, SplitPass
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.lanes import LaneRank
from runtime.data.loader.states.views import RankView
from runtime.data.pipeline.in_process import compute
from runtime.data.pipeline.order import flatten
from runtime.data.pipeline.producer import Producer


class _Strand:
    def __init__(self, open_split, spans):
        self.open_split, self._spans, self._pieces = open_split, spans, None

    def __next__(self):
        self._pieces = self._pieces or self.open_split(self._spans[0])
        return next(self._pieces)


class Reader:
    def __init__(self, dataset, rank=0, world_size=1, state=None, *, strict=True, **options):
        self.settings = Settings(**{"batch_size": None, "uneven": "allow"} | options)
        self.view = RankView(dataset._recipe, self.settings, "", rank, world_size)
        self.position = self.view.start_of(0)
        if state is not None:
            self.position = self.view.load(state, strict=strict)
        self.rank = self.view.current
        self.indices = []  # Of each batch.
        self._bundle = dataset._bundle
        self._producers = list(map(Producer, self._bundle.pipelines))

    def batches(self, count=10**6):
        is_lanes = isinstance(self.rank, LaneRank)
        kind, pacing = (LanePass, self._producers) if is_lanes else (SplitPass, None)
        current, batches = kind(self.rank, self.position, self.settings, pacing, lambda _: self), []
        while len(batches) < count and (taken := current.take()):
            batches.append(list(taken.values))
            self.indices.append(flatten(taken.origins))
            current.yielded()
        self.position = current.position()
        return batches

    def take(self, count=10**6):
        return [element for batch in self.batches(count) for element in batch]

    def state(self):
        return json.loads(json.dumps(self.view.save(self.position)))

    # What a pass asks of its fetcher.

    def strand(self, spans, pacing, after=None):
        return _Strand(self._compute, spans)

    def start(self):
        pass

    def _compute(self, span):
        return compute(self._producers[span.source], span, self._bundle.bases[span.source])
