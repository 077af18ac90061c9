"""The public way to read a dataset through the data service."""

import json
import math
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from eventstore.closing import Closing
from runtime.data.collate import collate, holds_tensor, to_numpy, to_torch, transposes
from runtime.data.dataset import Dataset
from runtime.data.errors import DataError, StateError, whole_number
from runtime.data.loader.checkpointable import Checkpointable
from runtime.data.loader.connection import Connection
from runtime.data.loader.fetcher import IterationLostError
from runtime.data.loader.passes import Pass
from runtime.data.loader.position import Position, Rank
from runtime.data.loader.ranks import find_rank
from runtime.data.loader.settings import Settings
from runtime.data.pipeline.order import Origin, flatten
from runtime.data.pipeline.prefixes import records_up_to
from runtime.wire.pb import data_pb2 as pb


class Loader(Closing):
    """Yields one rank's batches, each element once, in an order that no crash changes.

    Each `for` finishes the current epoch, going on from where the last one stopped. One that stops
    at the last of `len(loader)` batches has finished it too. Use a loader from one thread, and
    close it, best with `with`.

    Args:
        batch_size: Elements per batch on this rank. None gives single elements.
        drop_last: Drop each epoch's short batch. Where the length is known, all ranks then get
            the same number of batches.
        repeat: Read on through the epochs without end. Batches span them.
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
        batch_size: int | None,
        drop_last: bool = False,
        repeat: bool = False,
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
        if collate_fn is not None and (batch_size is None or arrays is not None):
            raise ValueError("collate_fn needs a batch_size, and takes the place of arrays=")
        self._transpose = transposes(lists)
        if self._transpose and (batch_size is None or collate_fn is not None):
            raise ValueError("lists= needs a batch_size, and a collate_fn takes its place")
        self._settings = Settings(
            batch_size=batch_size,
            drop_last=drop_last,
            repeat=repeat,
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
        pipeline = dataset._pipeline
        fingerprint = pipeline.fingerprint() | {"version": "" if version is None else str(version)}
        self._rank = Rank(
            pipeline.layout,
            fingerprint,
            *find_rank(rank, world_size, process_group),
            content={part: text for part, text in pipeline.source.content().items() if text},
            keeps_step=self._settings.keeps_step(pipeline.layout),
        )
        self._settings.check_fits(pipeline.layout, self.world_size)
        self._process_group = process_group
        self._collate_fn = collate_fn
        self._convert = _converter(arrays, getattr(pipeline.source, "items", None))
        self._position: Position | None = None if job else self._rank.start_of(0)
        self._resumed_at: Position | None = None  # From a commit.
        self._restored_batches: int | None = None  # The count in the state or commit just loaded.
        self._epoch_ends_at: int | None = None  # The count, if a batch read here will end it.
        self._open_for: object = None  # Stands for the latest `for`, while that may go on.
        self._prefixes = pipeline.prefixes()
        self._last_origins: Sequence[Origin] = ()
        self._connection = Connection(pipeline, repr(dataset), self._rank, self._settings)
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
            try:
                if (taken := current.take()) is None:
                    break
                batch = self._assemble(taken.values)
            except IterationLostError:
                self._move_to(self._where())
                continue
            except BaseException as error:
                # The pass may be part-way into a batch, so the next starts anew at the position.
                self._move_to(self._where(), error)
                raise
            waited, current.fetcher.waited = current.fetcher.waited, 0.0
            connection.batch_log.add(current.batches, current.epoch, taken, waited)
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
        return len(self) if self._has_left_epoch() else self._count_batches(self._where())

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
            warnings.warn(
                f"set_epoch({epoch}) gives up the position in epoch {position.epoch} that was just "
                "restored. To resume there, count epochs from loader.epoch.",
                stacklevel=2,
            )
        if epoch != position.epoch or self._has_left_epoch():
            self._go_to_epoch(epoch)

    @property
    def source_indices(self) -> list[int]:
        """The records behind the last batch. `Dataset.locate` says where each came from.

        After `map_split` they are all that it may hold: what its splits had read by then.
        """
        named = flatten(self._last_origins)
        return named if self._prefixes is None else records_up_to(named, self._prefixes)

    @property
    def source_indices_exact(self) -> bool:
        """False if `source_indices` may also name records that are not in the batch."""
        return self._prefixes is None

    def mark(self, *, step: int) -> None:
        """Tell the journal that the batches since the last mark went into this training step."""
        self._connection.batch_log.mark(whole_number("step", step, 0), self._where().batches)

    # Saving the position

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded, as small JSON-safe data."""
        return self._rank.save(self._where())

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, strict: bool = True
    ) -> None:
        """Go to a saved position: this rank's own, or the list of all ranks' at any world size.

        With `strict=False`, the source's content and a half-read split may differ from before.
        """
        self._move_to(position := self._rank.load(state, strict=strict))
        self._restored_batches, self._epoch_ends_at = position.batches, None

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

    def _where(self) -> Position:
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

    def _has_yielded_last_batch(self) -> bool:
        return self._epoch_ends_at is not None and self._where().batches == self._epoch_ends_at

    def _has_left_epoch(self) -> bool:
        """The position stays at the epoch's end until the next `for`, and so does a saved state."""
        return self._open_for is None and self._has_yielded_last_batch()

    def _go_to_epoch(self, epoch: int) -> None:
        self._move_to(self._rank.start_of(epoch, self._where().batches))
        self._restored_batches = self._epoch_ends_at = None

    def _move_to(self, position: Position, error: BaseException | None = None) -> None:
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

    def _count_batches(self, position: Position) -> int:
        if self._settings.repeat or self._rank.layout.length is None:
            why = "it repeats" if self._settings.repeat else "its dataset's length is not known"
            raise TypeError(f"this loader has no length, because {why}")
        size, drop_last = int(self._settings.batch_size or 1), self._settings.drop_last
        return self._rank.count_batches(position, size, drop_last=drop_last)

    def _begin_pass(self) -> Pass:
        self._check_open()
        begun = self._connection.begin_pass(self._where())
        if begun.ends_at != begun.batches:
            self._epoch_ends_at = begun.ends_at
        return begun

    def _end_epoch(self, ended: Pass) -> None:
        self._connection.end_pass(pb.OUTCOME_FINISHED)
        self._position = self._rank.start_of(ended.epoch + 1, ended.batches)
        self._epoch_ends_at = None
        resumed, self._resumed_at = self._resumed_at, None
        if resumed is not None and (resumed.epoch, resumed.batches) == (ended.epoch, ended.batches):
            warnings.warn(
                f"job {self._settings.job!r} had already committed all of epoch {ended.epoch}, "
                f"so this pass is empty. The next reads epoch {ended.epoch + 1}; to start over, "
                "use a new job name.",
                stacklevel=3,
            )

    def _assemble(self, values: list[Any]) -> Any:
        if self._collate_fn is not None:
            return self._collate_fn(values)
        if self._convert is None:
            self._convert = to_torch if holds_tensor(values[0]) else _unchanged
        is_single = self._settings.batch_size is None
        return self._convert(values[0] if is_single else collate(values, self._transpose))


def _converter(arrays: str | None, items: object) -> Callable[[Any], Any] | None:
    """None leaves it to the first element."""
    torch_dataset = getattr(sys.modules.get("torch.utils.data"), "Dataset", ())
    if arrays == "numpy":
        return to_numpy
    return to_torch if arrays == "torch" or isinstance(items, torch_dataset) else None


def _unchanged(batch: Any) -> Any:
    return batch
