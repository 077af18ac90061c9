"""The public way to read a dataset through the data service."""

import json
import logging
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from eventstore.closing import Closing
from runtime.data.collate import collate, holds_tensor, to_numpy, to_torch, transposes
from runtime.data.dataset import Dataset
from runtime.data.errors import DataError, StateError, warn, whole_number
from runtime.data.loader.connection import Connection
from runtime.data.loader.fetching.strands import RestartError
from runtime.data.loader.passes import Pass
from runtime.data.loader.ranks import find_rank
from runtime.data.loader.settings import Settings
from runtime.data.loader.skipping import Skip
from runtime.data.loader.states.checkpointable import Checkpointable
from runtime.data.loader.states.views import AnyPosition, RankView
from runtime.data.loader.waypoints import Waypoint
from runtime.data.pipeline.order import Origin, flatten
from runtime.data.pipeline.prefixes import records_named
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)

_NOT_GIVEN: Any = object()


class Loader(Closing):
    """Yields one rank's batches, each element once, in an order that no crash changes.

    Each `for` finishes the current epoch, going on from where the last one stopped. One that stops
    at the last of `len(loader)` batches has finished it too. Use a loader from one thread, and
    close it, best with `with`.

    Args:
        batch_size: Elements per batch on this rank. None gives single elements.
        global_batch_size: In place of that, the elements per step on all ranks together. Each
            step then holds the same ones at every world size that divides it.
        lanes: Into how many streams those are divided, for the whole run. Up to as many ranks
            share the work without doing any twice. By default at most 64.
        drop_last: Drop each epoch's short batch. Where the length is known, all ranks then get
            the same number of batches.
        repeat: Read on through the epochs without end. Batches span them.
        skip: What to leave out, as {"records": source indices, "batches": numbers or ranges}.
            Saved states keep it.
        collate_fn: Makes a batch from a list of elements, in place of stacking them.
        arrays: Whether batches hold "numpy" arrays or "torch" tensors. By default they are
            tensors if the source is a PyTorch dataset or its elements hold a tensor.
        lists: "keep" gives a list in the elements one row for each element. "transpose" collates
            each of its items across the elements, as PyTorch does.
        dispatcher: "HOST:PORT" of a running dispatcher. Without it the loader starts its own.
        num_workers: How many data workers it then starts.
        journal: Where it then keeps its journal, if not in a temporary file.
        job: Names the job in the journal. A later loader with the same job, rank and replica
            replaces this one, and resumes at its last `commit()`.
        rank, world_size: The data-parallel position. By default, what `torch.distributed` (or
            `process_group`) or JAX says.
        replica: Tells apart loaders that share a rank. They get the same batches.
        uneven: "allow" accepts that ranks get different numbers of batches from a dataset whose
            length is unknown.
        version: Goes in saved states, which a loader with another version refuses.
        prefetch_bytes: How much may wait in this process, fetched but not yet yielded.
        timeout: Seconds without progress after which a read raises `TimeoutError`, or None.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        batch_size: int | None = _NOT_GIVEN,
        global_batch_size: int | None = None,
        lanes: int | None = None,
        drop_last: bool = False,
        repeat: bool = False,
        skip: Mapping[str, Iterable[int | range]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        arrays: Literal["numpy", "torch"] | None = None,
        lists: Literal["keep", "transpose"] = "keep",
        dispatcher: str | None = None,
        num_workers: int = 2,
        journal: str | os.PathLike[str] | None = None,
        job: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        process_group: Any = None,
        replica: int = 0,
        uneven: Literal["error", "allow"] = "error",
        version: str | int | None = None,
        prefetch_bytes: int = 256 << 20,
        timeout: float | None = 600.0,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"a Loader reads a Dataset, not a {type(dataset).__name__}. "
                "Wrap it, as in Dataset.from_indexable(items)."
            )
        if (batch_size is _NOT_GIVEN) == (global_batch_size is None):
            raise TypeError("a Loader takes either batch_size= or global_batch_size=")
        is_single = batch_size is None
        if collate_fn is not None and (is_single or arrays is not None):
            raise ValueError("collate_fn needs a batch_size, and takes the place of arrays=")
        self._transpose = transposes(lists)
        if self._transpose and (is_single or collate_fn is not None):
            raise ValueError("lists= needs a batch_size, and a collate_fn takes its place")
        self._settings = Settings(
            batch_size=None if batch_size is _NOT_GIVEN else batch_size,
            global_batch_size=global_batch_size,
            lanes=lanes,
            drop_last=drop_last,
            repeat=repeat,
            skip=Skip.given(skip),
            uneven=uneven,
            arrays=arrays,
            dispatcher=dispatcher,
            job=job,
            replica=replica,
            num_workers=num_workers,
            journal=None if journal is None else os.fspath(journal),
            prefetch_bytes=prefetch_bytes,
            timeout=math.inf if timeout is None else timeout,
        )
        bundle, version = dataset._bundle, "" if version is None else str(version)
        self._rank = RankView(
            dataset._recipe, self._settings, version, *find_rank(rank, world_size, process_group)
        )
        self._shaping = {
            "settings": self._settings.shaping(),
            "version": version,
            "lists": lists,
            "has_collate_fn": collate_fn is not None,
        }
        self._process_group = process_group
        self._collate_fn = collate_fn
        self._convert = _converter(
            arrays, [getattr(p.source, "items", None) for p in bundle.pipelines]
        )
        self._position: AnyPosition | None = None if job else self._rank.start_of(0)
        self._resumed_at: AnyPosition | None = None  # From a commit.
        self._restored_batches: int | None = None  # The count in the state or commit just loaded.
        self._epoch_ends_at: int | None = None  # The count, if a batch read here will end it.
        self._open_for: object = None  # Stands for the latest `for`, while that may go on.
        is_exact = not any(pipeline.names_prefixes for pipeline in bundle.pipelines)
        self._prefixes = None if is_exact else bundle.source_map()
        self._last_origins: Sequence[Origin] = ()
        self._connection = Connection(bundle, repr(dataset), self._rank, self._settings)
        self._close = weakref.finalize(self, self._connection.close)

    def close(self) -> None:
        """Stop fetching, and end any servers that this loader started. Its position stays."""
        if self._connection.current is not None:
            self._move_to(self._where())
        self._close()

    # Reading

    def __iter__(self) -> Iterator[Any]:
        if self._has_yielded_last_batch():
            self._check_open()
            self._go_to_epoch(self._where().epoch + 1)
        connection, self._open_for = self._connection, (this_for := object())
        while True:
            if (current := connection.current) is None or connection.dispatcher.replaced:
                current = self._begin_pass()
            if connection.batch_log.wants_waypoint:
                self._note_waypoint(current.position())
            try:
                if (taken := current.take()) is None:
                    break
                batch = self._assemble(taken.values)
            except RestartError:
                self._move_to(self._where())
                continue
            except BaseException as error:
                # The pass may be part-way into a batch, so the next starts anew at the position.
                self._move_to(self._where(), error)
                raise
            waited, current.fetcher.waited = current.fetcher.waited, 0.0
            connection.batch_log.add(current.batches, current.epoch, taken, waited, current.skipped)
            current.yielded()
            self._last_origins = taken.origins
            try:
                yield batch
            except GeneratorExit:
                if self._open_for is this_for:
                    self._open_for = None
                raise
        self._end_epoch(current)

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return self._count_batches(self._rank.start_of(0))

    def __bool__(self) -> bool:
        return True

    @property
    def batches_left(self) -> int:
        """How many batches the next `for` will yield. Like `len`, it needs a known length."""
        count = len(self) if self._has_left_epoch() else self._count_batches(self._where())
        return count - self._rank.skip.count_batches(first := self._batches(), first + count)

    @property
    def rank(self) -> int:
        return self._rank.rank

    @property
    def world_size(self) -> int:
        return self._rank.world_size

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. It rises when a `for` has finished one."""
        return self._where().epoch + self._has_left_epoch()

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the current one keeps the position within it.

        So does naming an earlier one under `repeat=True`, between a resume and its first batch.
        A framework that counts epochs of its own does that.
        """
        epoch, position = whole_number("epoch", epoch, 0), self._where()
        if epoch < position.epoch and position.batches == self._restored_batches:
            if self._settings.repeat:
                return
            warn(
                f"set_epoch({epoch}) gives up the position in epoch {position.epoch} that was just "
                "restored. To resume there, count epochs from loader.epoch."
            )
        if epoch != position.epoch or self._has_left_epoch():
            self._go_to_epoch(epoch)

    @property
    def source_indices(self) -> list[int]:
        """The records behind the last batch. `Dataset.locate` says where each came from.

        After `map_split` they are all that it may hold: what its splits had read by then.
        """
        named = flatten(self._last_origins)
        return named if self._prefixes is None else records_named(named, self._prefixes)

    @property
    def source_indices_exact(self) -> bool:
        """False if `source_indices` may also name records that are not in the batch."""
        return self._prefixes is None

    def mark(self, *, step: int) -> None:
        """Tell the journal that the batches since the last mark went into this training step."""
        self._connection.batch_log.mark(whole_number("step", step, 0), self._batches())

    # Saving the position

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded, as small JSON-safe data."""
        return self._rank.save(self._where())

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, strict: bool = True
    ) -> None:
        """Go to a saved position: this rank's own, or the list of all ranks' at any world size.

        With `strict=False`, the source's content and a half-read split may differ from before,
        and so may a mix's weights and sources.
        """
        self._move_to(position := self._rank.load(state, strict=strict))
        self._restored_batches, self._epoch_ends_at = position.batches, None
        if change := getattr(self._rank.current, "change", None):
            log.warning("the mix was %s. From here on it is %s.", change.before, change.after)
            self._connection.batch_log.note_change(change)

    def checkpointable(self, *, strict: bool = True) -> Checkpointable:
        """An object to give `torch.distributed.checkpoint`, which holds all ranks' positions."""
        return Checkpointable(self, self._process_group, strict)

    def commit(self) -> None:
        """Journal the position. A later loader with this job's name and rank resumes there."""
        settings = self._settings
        if settings.job is None or not (settings.dispatcher or settings.journal):
            raise ValueError(
                "nothing could resume from this commit. Give the Loader a job= name, and either "
                "dispatcher= or journal=."
            )
        self._check_open()
        with self._connection.patiently():
            self._connection.dispatcher.commit(json.dumps(self.state_dict()), settings.timeout)

    def _where(self) -> AnyPosition:
        if (current := self._connection.current) is not None:
            return current.position()
        if self._position is None:
            self._check_open()
            commits = self._connection.committed()
            if self._settings.journal and any(c.world_size != self.world_size for c in commits):
                raise StateError(
                    f"job {self._settings.job!r} committed with another world size. Each rank's "
                    "own dispatcher knows only that rank, so resizing needs a shared dispatcher=."
                )
            is_shared = self._settings.dispatcher is not None
            self._position = self._rank.resume(commits, has_all_ranks=is_shared)
            if commits:
                self._resumed_at, self._restored_batches = self._position, self._position.batches
        return self._position

    def _batches(self) -> int:
        return (self._connection.current or self._where()).batches

    def _has_yielded_last_batch(self) -> bool:
        return self._epoch_ends_at is not None and self._batches() == self._epoch_ends_at

    def _has_left_epoch(self) -> bool:
        """The position stays at the epoch's end until the next `for`, and so does a saved state."""
        return self._open_for is None and self._has_yielded_last_batch()

    def _go_to_epoch(self, epoch: int) -> None:
        self._move_to(self._rank.start_of(epoch, self._where().batches))
        self._restored_batches = self._epoch_ends_at = None

    def _move_to(self, position: AnyPosition, error: BaseException | None = None) -> None:
        if isinstance(error, DataError):
            self._connection.end_pass(pb.OUTCOME_FAILED, error)
        elif self._has_yielded_last_batch():
            self._connection.end_pass(pb.OUTCOME_FINISHED)
        else:
            self._connection.end_pass(pb.OUTCOME_STOPPED)
        self._position = position

    def _check_open(self) -> None:
        if not self._close.alive:
            raise ValueError("the loader is closed")
        if (replaced := self._connection.dispatcher.replaced) is not None:
            raise replaced

    def _count_batches(self, position: AnyPosition) -> int:
        if self._settings.repeat or self._rank.length is None:
            why = "it repeats" if self._settings.repeat else "its dataset's length is not known"
            raise TypeError(f"this loader has no length, because {why}")
        return self._rank.count_batches(position)

    def _begin_pass(self) -> Pass:
        self._check_open()
        begun = self._connection.begin_pass(self._where())
        if begun.ends_at != begun.batches:
            self._epoch_ends_at = begun.ends_at
        return begun

    def _note_waypoint(self, position: AnyPosition) -> None:
        waypoint = Waypoint(self._rank.save(position), self._shaping)
        self._connection.batch_log.note_waypoint(waypoint, can_leap=self._rank.can_leap(position))

    def _end_epoch(self, ended: Pass) -> None:
        self._connection.end_pass(pb.OUTCOME_FINISHED)
        self._position = self._rank.start_of(ended.epoch + 1, ended.batches)
        self._epoch_ends_at = None
        resumed, self._resumed_at = self._resumed_at, None
        if resumed is not None and (resumed.epoch, resumed.batches) == (ended.epoch, ended.batches):
            warn(
                f"job {self._settings.job!r} had already committed all of epoch {ended.epoch}, "
                f"so this pass is empty. The next reads epoch {ended.epoch + 1}; to start over, "
                "use a new job name."
            )

    def _assemble(self, values: list[Any]) -> Any:
        if self._collate_fn is not None:
            return self._collate_fn(values)
        if self._convert is None:
            self._convert = to_torch if holds_tensor(values[0]) else _unchanged
        is_single = not self._settings.is_batched
        return self._convert(values[0] if is_single else collate(values, self._transpose))


def _converter(arrays: str | None, sources: list[Any]) -> Callable[[Any], Any] | None:
    """None leaves it to the first element."""
    torch_dataset = getattr(sys.modules.get("torch.utils.data"), "Dataset", ())
    if arrays == "numpy":
        return to_numpy
    is_torch = any(isinstance(items, torch_dataset) for items in sources)
    return to_torch if arrays == "torch" or is_torch else None


def _unchanged(batch: Any) -> Any:
    return batch
