"""The public way to read a journal."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from eventstore.closing import Closing
from eventstore.databases.location import parse_location
from eventstore.errors import DamageError, JournalError
from runtime.replay.goodput.account import goodput
from runtime.replay.queries import states
from runtime.replay.queries.audit import Audit
from runtime.replay.queries.batches import batches
from runtime.replay.queries.log import Filter, Log
from runtime.replay.queries.states import Point, value_at
from runtime.replay.queries.stories import story
from runtime.replay.results import Batch, Change, Event, Finding, Goodput, Story
from runtime.replay.roles import ROLES
from runtime.replay.roles.rules import GRACE_SECONDS
from runtime.replay.storage.opening import open_to_read
from runtime.replay.storage.view import JournalView
from runtime.replay.text.times import parse_time
from runtime.wire.tensors import Array

if TYPE_CHECKING:
    from runtime.data.dataset import Dataset

log = logging.getLogger(__name__)

Names = str | Collection[str]


class Journal(Closing):
    """A journal, opened only to read. Each call sees all that had been written when it began.

    `location` is a path or URL, as for `--journal`. A *point* is a position, `"STREAM@POSITION"`,
    `"start"`, a `datetime`, or a time as people type it, such as `"10m"`. None is the end.

    Damage raises `JournalError`, after any events that can still be given. With `partial=True` it
    is logged instead, and you get what precedes it.
    """

    def __init__(self, location: str | os.PathLike[str], *, partial: bool = False) -> None:
        self._database = open_to_read(parse_location(os.fspath(location)), log.warning)
        self._partial = partial

    def __repr__(self) -> str:
        return f"Journal({self._database.name!r})"

    def close(self) -> None:
        self._database.close()

    def streams(self) -> dict[str, range]:
        """The positions of the events that each stream keeps."""
        with self._reading() as view:
            return {s.name: range(s.first + 1, s.end + 1) for s in view.streams}

    def events(
        self,
        *,
        stream: Names = (),
        kind: Names = (),
        subject: Names = (),
        first: int | None = None,
        last: int | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
    ) -> Iterator[Event]:
        """The events of all streams, merged by time. `first` and `last` are positions."""
        wanted = Filter(
            kinds=_several(kind),
            subjects=_several(subject),
            first=first,
            last=last,
            since=None if since is None else parse_time(since),
            until=None if until is None else parse_time(until),
        )
        with self._reading(stream) as view:
            yield from (entry.event() for entry in Log(view, wanted))

    def state(self, stream: str, *, at: Point = None) -> dict[str, Any]:
        """One stream's state as plain data, with tensors and bytes summarised."""
        with self._reading(stream) as view:
            ((chosen, position),) = states.positions(view, at).items()
            return states.state_of(chosen, chosen.replica_at(position)).state

    def diff(self, before: Point, after: Point = None, *, stream: Names = ()) -> list[Change]:
        with self._reading(stream) as view:
            return list(states.diff(view, before, after))

    def variable(self, name: str, *, at: Point = None, stream: Names = ()) -> Array:
        with self._reading(stream) as view:
            return value_at(view, name, at)[2]

    def story(self, subject: str, *, stream: Names = ()) -> Story:
        """The life of a subject such as `"session:train"`, `"task:3"` or `"barrier:start"`."""
        with self._reading(stream) as view:
            return story(view, subject)

    def batches(
        self,
        number: int | None = None,
        *,
        step: int | None = None,
        job: str | None = None,
        rank: int | None = None,
        stream: Names = (),
    ) -> list[Batch]:
        """Each time that a rank yielded batch `number`, counted from 0, or a batch of `step`."""
        if (number is None) == (step is None):
            raise TypeError("give either a batch's number or step=")
        with self._reading(stream) as view:
            return batches(view, job=job, number=number, step=step, rank=rank)

    def batch_of(
        self,
        dataset: "Dataset",
        number: int | None = None,
        *,
        step: int | None = None,
        job: str | None = None,
        rank: int | None = None,
        attempt: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        arrays: Literal["numpy", "torch"] | None = None,
    ) -> Any:
        """What a rank's loader yielded as batch `number` or for `step`, computed again here.

        `dataset` is the one that the loader read. A step of several batches gives a list. After a
        rollback it is the latest attempt, unless you give one, counted from 1.
        """
        # It brings in the whole data package, which other questions do without.
        from runtime.replay.queries.batch_contents import Wanted, batch_of

        if (number is None) == (step is None):
            raise TypeError("give either a batch's number or step=")
        with self._reading() as view:
            wanted = Wanted(number, step, job, rank, attempt)
            return batch_of(view, dataset, wanted, collate_fn, arrays)

    def goodput(self, job: str | None = None) -> list[Goodput]:
        """Where each job's wall time went, or one job's. The longest comes first."""
        with self._reading() as view:
            return goodput(view, job)

    def audit(self, *, grace: float = GRACE_SECONDS, stream: Names = ()) -> list[Finding]:
        """Faults come first, and damage is one of them. `grace` is in seconds."""
        with self._reading(stream) as view:
            findings = Audit(view, grace).run()
            view.problems[:] = [p for p in view.problems if not isinstance(p, DamageError)]
            return findings

    @contextmanager
    def _reading(self, streams: Names = ()) -> Iterator[JournalView]:
        view = JournalView(self._database, ROLES, _several(streams), notice=log.warning)
        try:
            yield view
        except (JournalError, ValueError):
            if not view.problems:  # If there are any, they are the likelier cause.
                raise
            raise view.problems[0] from None
        for problem in view.problems:
            if not self._partial:
                raise problem
            log.warning("%s", problem)


def _several(names: Names) -> Collection[str]:
    return [names] if isinstance(names, str) else names
