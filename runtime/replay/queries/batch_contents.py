"""The batches of a step themselves, computed again from the dataset that the caller supplies."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from eventstore.errors import JournalError
from runtime.data.dataset import Dataset
from runtime.data.loader.batch_log import unpack
from runtime.data.loader.recomputing import Recomputation
from runtime.data.loader.waypoints import Waypoint
from runtime.data.pipeline.order import Taken, flatten
from runtime.replay.queries import subjects
from runtime.replay.queries.batches import Attempt, Finder, Piece, streams_by_job
from runtime.replay.roles.data_names import DISPATCHER, is_unnamed
from runtime.replay.storage.view import JournalView, Stream
from runtime.replay.text.words import brief, counted, in_quotes, listed, named
from runtime.wire.pb import data_pb2 as data


class Wanted(NamedTuple):
    number: int | None
    step: int | None
    job: str | None
    rank: int | None
    attempt: int | None

    def __str__(self) -> str:
        return f"batch {self.number}" if self.step is None else f"step {self.step}"


class _Found(NamedTuple):
    attempt: Attempt
    # If the rank did not record the step, `attempt` only leads towards it. Its batches are then so
    # many, from this number on.
    unrecorded: tuple[int, int] | None = None

    @property
    def waypoint(self) -> Waypoint:
        first = self.unrecorded[0] if self.unrecorded else None
        return Waypoint.of(_waypoint_before(self.attempt.pieces[0], first))


def batch_of(
    view: JournalView,
    dataset: Dataset,
    wanted: Wanted,
    collate_fn: Callable[[list[Any]], Any] | None,
    arrays: str | None,
) -> Any:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"batch_of takes the Dataset that the Loader read, not a {type(dataset).__name__}"
        )
    if arrays not in (None, "numpy", "torch") or (arrays and collate_fn):
        raise ValueError("arrays must be 'numpy' or 'torch', and a collate_fn takes its place")
    found = _choose(view, dataset, wanted)
    if found.unrecorded:
        view.notice(
            f"rank {found.attempt.reader.rank} left no mark of {wanted}. These are the batches "
            "that its position leads to."
        )
    batches = []
    for recomputation, taken in _project(dataset, found) or _repeat(dataset, found.attempt):
        if recomputation.options["has_collate_fn"] and not (collate_fn or arrays):
            view.notice("the loader had a collate_fn, so this is the list that it was given.")
            collate_fn = list
        batches.append(recomputation.assemble(taken, collate_fn, arrays))
    return batches if len(batches) > 1 else batches[0]


def _choose(view: JournalView, dataset: Dataset, wanted: Wanted) -> _Found:
    dispatchers = view.of_role(DISPATCHER)
    view.mention_pruning(dispatchers)
    streams = {wanted.job: dispatchers} if wanted.job else streams_by_job(view, dispatchers)
    finders = [Finder(job, wanted.number, wanted.step, None) for job in streams]
    attempts = [each for f in finders for s in streams[f.job] for each in f.attempts(s)]
    if not (ranks := {rank for finder in finders for rank in finder.ranks}):
        raise subjects.unknown(view, f"job:{wanted.job}")
    rank = min(ranks) if wanted.rank is None and len(ranks) == 1 else wanted.rank
    if rank is None or rank not in ranks:
        raise JournalError(f"give one of the ranks, which are {listed(map(str, sorted(ranks)))}.")
    found = [_Found(each) for each in attempts if each.reader.rank == rank]
    if not (found := found or _unrecorded(streams, finders, attempts, rank)):
        fullest = max(finders, key=lambda finder: finder.highest(rank))
        raise JournalError(fullest.not_recorded([rank]))
    replica = min(each.attempt.reader.replica for each in found)  # All get the same batches.
    found = _of_dataset(dataset, [each for each in found if each.attempt.reader.replica == replica])
    found.sort(key=lambda each: each.attempt.time)
    if wanted.attempt is not None and not 0 < wanted.attempt <= len(found):
        raise JournalError(
            f"rank {rank} made {counted(len(found), 'attempt')} at {wanted}, counted from 1."
        )
    return found[(wanted.attempt or 0) - 1]


def _unrecorded(
    streams: dict[str, list[Stream]], finders: list[Finder], attempts: list[Attempt], rank: int
) -> list[_Found]:
    """A rank that dies takes its last report with it, and never marks the step that it was in.

    Ranks in step number their batches alike. So any that finished the step, or the step before,
    shows which they were.
    """
    if witness := max(attempts, key=lambda attempt: attempt.time, default=None):
        first = witness.pieces[0].numbers.start
        if found := _led_to(streams, finders, rank, witness, first):
            return found
    # No rank finished it, or only after the job had shrunk.
    before = (each for finder in finders for each in finder.steps_before)
    if witness := max(before, key=lambda attempt: attempt.time, default=None):
        return _led_to(streams, finders, rank, witness, witness.pieces[-1].numbers.stop)
    return []


def _led_to(
    streams: dict[str, list[Stream]], finders: list[Finder], rank: int, witness: Attempt, first: int
) -> list[_Found]:
    """As many batches as the witness has, from `first` on."""
    count, world = sum(len(piece.numbers) for piece in witness.pieces), _world(witness, None)
    found: list[Attempt] = []
    for finder in (Finder(each.job, first, None, rank) for each in finders if rank in each.ranks):
        for stream in streams[finder.job]:
            deque(finder.attempts(stream), maxlen=0)
        found += (each for each in finder.approaches.values() if _world(each, first) == world)
    if not found:
        return []
    nearest = max(
        found, key=lambda each: (_waypoint_before(each.pieces[0], first).batches, each.time)
    )
    has_finished = any(nearest.reader.key in finder.finished for finder in finders)
    return [] if has_finished else [_Found(nearest, (first, count))]


def _world(attempt: Attempt, number: int | None) -> tuple[Any, ...]:
    """What the ranks of one run have in common."""
    state = Waypoint.of(_waypoint_before(attempt.pieces[-1], number)).state
    return state["world_size"], [each["fingerprint"] for each in state["datasets"]]


def _of_dataset(dataset: Dataset, found: list[_Found]) -> list[_Found]:
    """Such as the training job's, where an evaluation has marked the same steps."""
    fitting, refusals = [], []
    for each in found:
        try:
            with suppress(JournalError):  # That matters only if this attempt is the one chosen.
                Recomputation(dataset, each.waypoint)
        except ValueError as error:
            why = re.sub(r"^the state is of [^:]*: |\. (Use|If|Resume) .*", "", str(error))
            refusals.append(f"job {in_quotes(each.attempt.reader.job)} read another dataset: {why}")
        else:
            fitting.append(each)
    if not fitting:
        raise JournalError(f"{refusals[-1]}. Pass the dataset as the trainer made it.")
    jobs = sorted({each.attempt.reader.job for each in fitting})
    if len(jobs) > 1 and not all(map(is_unnamed, jobs)):
        raise JournalError(f"{named('job', [*map(brief, jobs)])} read that dataset. Name one.")
    return fitting


def _waypoint_before(piece: Piece, number: int | None) -> data.Waypoint:
    number = piece.numbers.start if number is None else number
    own = [waypoint for waypoint in piece.log.waypoints if waypoint.batches <= number]
    waypoint = own[-1] if own else piece.waypoint
    if waypoint is None or waypoint.batches > number:
        raise JournalError(
            f"the journal has no position from before batch {number}: it was pruned, or the loader "
            "was of release 0.1.0. `batches` still names its records."
        )
    return waypoint


def _repeat(dataset: Dataset, attempt: Attempt) -> Iterator[tuple[Recomputation, Taken]]:
    """Each batch is held to the records that the journal has for it."""
    logged = [
        (_waypoint_before(piece, number), number, indices)
        for piece in attempt.pieces
        for number, indices in unpack(piece.log)
        if number in piece.numbers
    ]
    for waypoint, group in itertools.groupby(logged, key=lambda each: each[0]):
        recomputation, batches = Recomputation(dataset, Waypoint.of(waypoint)), list(group)
        with closing(recomputation.batches(batches[0][1])) as computed:
            for _, number, indices in batches:
                found, taken = next(computed, (None, None))
                if taken is None or (found, flatten(taken.origins)) != (number, indices):
                    raise JournalError(
                        f"batch {number} comes out with other records than the trainer got. The "
                        "data has changed, or code that decides how many elements a record gives."
                    )
                yield recomputation, taken


def _project(dataset: Dataset, found: _Found) -> list[tuple[Recomputation, Taken]]:
    if found.unrecorded is None:
        return []
    first, count = found.unrecorded
    recomputation = Recomputation(dataset, found.waypoint)
    with closing(recomputation.batches(first)) as computed:
        return [(recomputation, taken) for _, taken in itertools.islice(computed, count)]
