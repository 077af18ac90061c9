"""What a loader leaves out, to get past bad data.

All of it is still computed, and dropped in the trainer. So what follows has the places and the
random draws that it would have had, and a position means the same with or without it.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from runtime.data.errors import DataError, StateError, whole_number
from runtime.data.lanes.recipe import Recipe, holders_above, pipelines_of
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.order import Taken, flatten
from runtime.data.pipeline.steps import Batch, MapSplit
from runtime.errors import quoted
from runtime.wire.pb import data_pb2 as pb

MAX_SKIPS = 10_000  # Records, and ranges of batches. Every read carries the records.
STATE_KEY = "skip"

_FORMS = 'skip={"records": [17, 42]} or skip={"batches": range(4100, 4110)}'
_OUT_OF_STEP = (
    "would put this rank a batch ahead of the others, which hangs DDP. Skip that batch on every "
    'rank instead, or pass uneven="allow" if your ranks need not keep in step.'
)


@dataclass(frozen=True)
class Skip:
    records: frozenset[int] = frozenset()
    batches: tuple[range, ...] = ()  # In order, and apart.

    @classmethod
    def given(cls, given: object) -> "Skip":
        if given is None:
            return cls()
        if not isinstance(given, Mapping) or not given.keys() <= {"records", "batches"}:
            raise TypeError(
                f"skip takes records and batches, as in {_FORMS}, not {quoted(given)}. "
                "`perdure replay batch --step N` shows both for a step."
            )
        records = (whole_number("a record", each, 0, 2**63) for each in _listed(given, "records"))
        if isinstance(batches := given.get("batches"), range) and batches.step == 1:
            return cls._of(records, [_as_range(batches)])
        return cls._of(records, map(_as_range, _listed(given, "batches")))

    @classmethod
    def saved_in(cls, states: Iterable[Any]) -> "Skip":
        skip = cls()
        for saved in (s[STATE_KEY] for s in states if isinstance(s, Mapping) and STATE_KEY in s):
            try:
                batches = [range(start, stop) for start, stop in saved["batches"]]
                skip |= cls.given({"records": saved["records"], "batches": batches})
            except (LookupError, TypeError, ValueError):
                raise StateError(
                    f"this is not a loader's state (bad {STATE_KEY!r}). "
                    "Pass what `state_dict()` returned."
                ) from None
        return skip

    @classmethod
    def _of(cls, records: Iterable[int], batches: Iterable[range]) -> "Skip":
        joined: list[range] = []
        for part in sorted(filter(None, batches), key=lambda part: part.start):
            if joined and part.start <= joined[-1].stop:
                part = range(joined[-1].start, max(joined.pop().stop, part.stop))
            joined.append(part)
        skip = cls(frozenset(records), tuple(joined))
        if max(len(skip.records), len(joined)) > MAX_SKIPS:
            raise _too_many()
        return skip

    def __or__(self, other: "Skip") -> "Skip":
        return self._of(self.records | other.records, [*self.batches, *other.batches])

    def __bool__(self) -> bool:
        return bool(self.records or self.batches)

    def for_state(self) -> dict[str, Any]:
        """Nothing if it is empty, so that such a state stays as release 0.1.0 wrote it."""
        batches = [[part.start, part.stop] for part in self.batches]
        return {STATE_KEY: {"records": sorted(self.records), "batches": batches}} if self else {}

    def for_journal(self) -> pb.Skip:
        batches = (pb.Skip.Batches(start=part.start, stop=part.stop) for part in self.batches)
        return pb.Skip(records=sorted(self.records), batches=batches)

    def check_fits(self, recipe: Recipe, *, needs_every_element: bool) -> None:
        """`needs_every_element`: batches of one, on ranks that must keep in step."""
        bundle, holders = Bundle(pipelines_of(recipe)), holders_above(recipe)
        for source in bundle.by_source(self.records):
            if any(isinstance(step, Batch | MapSplit) for step in bundle.pipelines[source].steps):
                raise ValueError(
                    "batch and map_split join several records into one element, so one record "
                    "cannot be left out. Skip its batches instead, or filter it out of the dataset."
                )
            if needs_every_element and not holders[source]:
                raise ValueError(f"with batches of one, a skipped record {_OUT_OF_STEP}")

    def count_batches(self, start: int, stop: int) -> int:
        return sum(max(0, min(stop, part.stop) - max(start, part.start)) for part in self.batches)

    def left_of(self, number: int, taken: Taken, *, keeps_step: bool) -> Taken | None:
        """What is kept of a batch. No other element takes a record's place."""
        if self.count_batches(number, number + 1):
            return None
        if self.records.isdisjoint(flatten(taken.origins)):
            return taken
        kept = [self.records.isdisjoint(flatten([origin])) for origin in taken.origins]
        values, origins = ([*itertools.compress(c, kept)] for c in (taken.values, taken.origins))
        if keeps_step and not origins:
            raise DataError(f"skipping all the records of batch {number} {_OUT_OF_STEP}")
        return Taken([values], origins, taken.tasks) if origins else None


def _listed(given: Mapping[str, Any], name: str) -> list[Any]:
    items = given.get(name, ())
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise TypeError(f"the {name} to skip must be a list or a range, as in {_FORMS}")
    listed = list(itertools.islice(items, MAX_SKIPS + 1))
    if len(listed) > MAX_SKIPS:
        raise _too_many()
    return listed


def _as_range(batches: Any) -> range:
    if not isinstance(batches, range):
        return range(number := whole_number("a batch", batches, 0), number + 1)
    if batches.step != 1:
        raise ValueError(f"{batches} has gaps. List its batches one by one.")
    return range(
        whole_number("a batch", batches.start, 0), whole_number("a batch", batches.stop, 0)
    )


def _too_many() -> ValueError:
    return ValueError(
        f"a loader can skip {MAX_SKIPS:,} records and as many ranges of batches. "
        "For more, filter the dataset."
    )
