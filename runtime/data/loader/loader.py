"""The public way to read a dataset through the data service."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn

from eventstore.closing import Closing
from runtime.data.dataset import Dataset
from runtime.data.errors import whole_number
from runtime.data.loader import callers
from runtime.data.loader.batches import Assembler
from runtime.data.loader.cursor import Cursor
from runtime.data.loader.in_step import InStep
from runtime.data.loader.ranks import find_rank
from runtime.data.loader.settings import Settings
from runtime.data.loader.skipping import Skip
from runtime.data.loader.states.checkpointable import Checkpointable, ungathered
from runtime.data.pipeline.order import flatten
from runtime.data.pipeline.prefixes import records_named
from runtime.data.pools.ray.options import RayWorkers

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
        pin_memory: Copy tensors to page-locked memory, if there is an accelerator.
        device: Move tensors to this torch device.
        dispatcher: "HOST:PORT" of a cluster's dispatcher.
        num_workers: How many workers of its own the loader has, if it has no dispatcher. "auto"
            follows what the trainer needs.
        workers: A `RayWorkers`, to have them on Ray instead.
        fork: Fork them from this process. They start at once, and the dataset need not pickle.
        journal: Where a loader with no dispatcher keeps a journal. By default it keeps none.
        job: Names the job in the journal. A later loader with the same job, rank and replica
            replaces this one, and resumes at its last `commit()`.
        rank, world_size: The data-parallel position. By default, what `torch.distributed` (or
            `process_group`) or JAX says when the loader is first used.
        replica: Tells apart loaders that share a rank. They get the same batches.
        uneven: "allow" accepts that ranks get different numbers of batches from a dataset whose
            length is unknown.
        version: Goes in saved states, which a loader with another version refuses.
        prefetch_bytes: The most that may wait, fetched but not yet yielded.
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
        pin_memory: bool = False,
        device: Any = None,
        dispatcher: str | None = None,
        num_workers: int | Literal["auto"] = 2,
        workers: RayWorkers | None = None,
        fork: bool = False,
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
        settings = Settings(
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
            workers=workers,
            fork=bool(fork),
            journal=None if journal is None else os.fspath(journal),
            prefetch_bytes=prefetch_bytes,
            timeout=math.inf if timeout is None else timeout,
        )
        bundle, version = dataset._bundle, "" if version is None else str(version)
        assemble = Assembler(
            bundle,
            is_batched=settings.is_batched,
            collate_fn=collate_fn,
            arrays=arrays,
            lists=lists,
            pin_memory=pin_memory,
            device=device,
        )
        own_place = functools.partial(find_rank, rank, world_size, process_group)
        self._cursor = Cursor(dataset, settings, version, own_place, assemble)
        self._in_step = InStep(self._cursor, process_group)
        self._process_group = process_group
        is_exact = not any(pipeline.names_prefixes for pipeline in bundle.pipelines)
        self._prefixes = None if is_exact else bundle.source_map()

    def close(self) -> None:
        """Stop fetching, and end any processes that this loader started. Its position stays."""
        self._cursor.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader has workers, and cannot be pickled. Make one in each process that trains, "
            "and save its state_dict()."
        )

    # Reading

    def __iter__(self) -> Iterator[Any]:
        if not callers.is_called_by_lightning():
            return self._batches()
        if callers.lightning_evaluates():  # It may stop early, and expects the start each time.
            self._in_step.stop_reading_ahead()
            self._cursor.go_to_epoch(0)
        else:
            if state := callers.state_that_lightning_skipped(self):
                self.load_state_dict(state)
            self._in_step.catch_up(callers.lightning_epoch())
        return self._in_step.batches(
            skips_empty=True, same_sizes=False, reads_ahead=callers.lightning_reads_ahead
        )

    def _batches(self) -> Iterator[Any]:
        callers.check_not_sharded_again(self.world_size)
        self._in_step.stop_reading_ahead()
        yield from self._cursor.batches()

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if callers.is_called_by_lightning():
            return len(self._in_step)
        return self._cursor.count_batches(self._cursor.view.start_of(0))

    def __bool__(self) -> bool:
        return True

    @property
    def batches_left(self) -> int:
        """How many batches the next `for` will yield. Like `len`, it needs a known length."""
        cursor = self._cursor
        count = len(self) if cursor.has_left_epoch() else cursor.count_batches(cursor.where())
        return count - cursor.count_skipped(count)

    @property
    def rank(self) -> int:
        return self._cursor.view.rank

    @property
    def world_size(self) -> int:
        return self._cursor.view.world_size

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. It rises when a `for` has finished one."""
        return self._cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the current one keeps the position within it.

        So does naming an earlier one under `repeat=True`, between a resume and its first batch.
        A framework that counts epochs of its own does that.
        """
        self._in_step.stop_reading_ahead()
        self._cursor.set_epoch(whole_number("epoch", epoch, 0))

    @property
    def source_indices(self) -> list[int]:
        """The records behind the last batch. `Dataset.locate` says where each came from.

        After `map_split` they are all that it may hold: what its splits had read by then.
        """
        named = flatten(self._cursor.last_origins)
        return named if self._prefixes is None else records_named(named, self._prefixes)

    @property
    def source_indices_exact(self) -> bool:
        """False if `source_indices` may also name records that are not in the batch."""
        return self._prefixes is None

    def mark(self, *, step: int) -> None:
        """Tell the journal that the batches since the last mark went into this training step."""
        self._cursor.mark(whole_number("step", step, 0))

    # Saving the position

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded, as small JSON-safe data."""
        if callers.is_called_by_lightning():  # It asks every rank, and keeps the first's answer.
            return self._in_step.state_dict()
        return self._in_step.own_state()

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, strict: bool = True
    ) -> None:
        """Go to a saved position: this rank's own, or the list of all ranks' at any world size.

        With `strict=False`, the source's content and a half-read split may differ from before,
        and so may a mix's weights and sources.
        """
        self._in_step.stop_reading_ahead()
        is_gathered = isinstance(state, Mapping) and state.keys() == {"ranks"}
        self._cursor.load(ungathered(state) if is_gathered else state, strict=strict)

    def checkpointable(self, *, strict: bool = True) -> Checkpointable:
        """An object to give `torch.distributed.checkpoint`, which holds all ranks' positions."""
        return Checkpointable(self, self._process_group, strict)

    def commit(self) -> None:
        """Journal the position. A later loader with this job's name and rank resumes there."""
        self._cursor.commit(self._in_step.own_state())
