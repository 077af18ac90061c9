"""A loader's place in its dataset, and the passes that move it."""

import json
import logging
import os
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any

from runtime.data.dataset import Dataset
from runtime.data.errors import DataError, StateError, warn
from runtime.data.loader.batches import Assembler
from runtime.data.loader.connection import Connection
from runtime.data.loader.fetching.strands import RestartError
from runtime.data.loader.passes import Pass
from runtime.data.loader.ranks import UnsettledRankError
from runtime.data.loader.settings import Settings
from runtime.data.loader.states.views import AnyPosition, RankView
from runtime.data.loader.waypoints import Waypoint
from runtime.data.pipeline.order import Origin, Taken
from runtime.wire.pb import data_pb2 as pb

log = logging.getLogger(__name__)


class Cursor:
    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        version: str,
        find_rank: Callable[[], tuple[int, int]],
        assemble: Assembler,
    ) -> None:
        self.dataset, self.settings, self.assemble = dataset, settings, assemble
        self.last_origins: Sequence[Origin] = ()
        self._version, self._find_rank = version, find_rank
        self._view: RankView | None = None
        self._is_settled = False  # Until then the rank may change, as a process group appears.
        self._position: AnyPosition | None = None  # Until something asks for it.
        self._resumed_at: AnyPosition | None = None  # From a commit.
        self._restored_batches: int | None = None  # The count in the state or commit just loaded.
        self._epoch_ends_at: int | None = None  # The count, if a batch read here will end it.
        self._open_for: object = None  # Stands for the latest `for`, while that may go on.
        with suppress(UnsettledRankError):  # First, so that a mistake starts no process.
            self._view = RankView(dataset._recipe, settings, version, *find_rank())
        self.connection = Connection(dataset._bundle, repr(dataset), settings)
        self._close = weakref.finalize(self, self.connection.close)
        try:
            if self._view is not None:
                self.connection.join(self._view)
        except BaseException:
            self._close()
            raise

    def close(self) -> None:
        if self.connection.current is not None:
            self.move_to(self.where())
        self._close()

    @property
    def view(self) -> RankView:
        if self._view is None or not self._is_settled:
            place = self._find_rank()
            if self._view is None or (self._view.rank, self._view.world_size) != place:
                view = RankView(self.dataset._recipe, self.settings, self._version, *place)
                self.connection.join(view)
                self._view, self._position = view, None
        return self._view

    def assign(self, rank: int, world_size: int) -> None:
        """For a `Job`, whose ranks can change. If they have, it loads a state next."""
        self._find_rank = lambda: (rank, world_size)
        if self._view is None or (self._view.rank, self._view.world_size) != (rank, world_size):
            self.connection.end_pass(pb.OUTCOME_STOPPED)
            self._is_settled, self._epoch_ends_at = False, None

    @property
    def epoch(self) -> int:
        return self.where().epoch + self.has_left_epoch()

    @property
    def is_just_restored(self) -> bool:
        return self.where().batches == self._restored_batches

    def batches(self, adjust: Callable[[Taken], Taken] | None = None) -> Generator[Any]:
        """One `for`. `adjust` may change what goes into each batch."""
        self._check_open()
        if self._has_yielded_last_batch():
            self.go_to_epoch(self.where().epoch + 1)
        connection, self._open_for = self.connection, (this_for := object())
        while True:
            if (current := connection.current) is None or connection.replaced:
                current = self._begin_pass()
            if connection.batch_log.wants_waypoint:
                self._note_waypoint(current.position())
            try:
                if (taken := current.take()) is None:
                    break
                batch = self.assemble(taken if adjust is None else adjust(taken))
            except RestartError:
                self.move_to(self.where())
                continue
            except BaseException as error:
                # The pass may be part-way into a batch, so the next starts anew at the position.
                self.move_to(self.where(), error)
                raise
            if connection.dispatcher is not None:
                waited, current.fetcher.waited = current.fetcher.waited, 0.0
                connection.batch_log.add(
                    current.batches, current.epoch, taken, waited, current.skipped
                )
            current.yielded()
            self.last_origins = taken.origins
            try:
                yield batch
            except GeneratorExit:
                if self._open_for is this_for:
                    self._open_for = None
                raise
        self._end_epoch(current)

    def count_batches(self, position: AnyPosition) -> int:
        if self.settings.repeat or self.view.length is None:
            why = "it repeats" if self.settings.repeat else "its dataset's length is not known"
            raise TypeError(f"this loader has no length, because {why}")
        return self.view.count_batches(position)

    def count_skipped(self, batches: int) -> int:
        """Of so many that come next."""
        return self.view.skip.count_batches(first := self._batches(), first + batches)

    def set_epoch(self, epoch: int) -> None:
        position = self.where()
        if epoch < position.epoch and self.is_just_restored:
            if self.settings.repeat:
                return
            warn(
                f"set_epoch({epoch}) gives up the position in epoch {position.epoch} that was just "
                "restored. To resume there, count epochs from loader.epoch."
            )
        if epoch != position.epoch or self.has_left_epoch():
            self.go_to_epoch(epoch)

    def mark(self, step: int) -> None:
        self.connection.batch_log.mark(step, self._batches())

    def load(self, saved: Any, *, strict: bool) -> None:
        self.move_to(position := self.view.load(saved, strict=strict))
        self._restored_batches, self._epoch_ends_at = position.batches, None
        if change := getattr(self.view.current, "change", None):
            log.warning("the mix was %s. From here on it is %s.", change.before, change.after)
            self.connection.batch_log.note_change(change)

    def commit(self, state: dict[str, Any]) -> None:
        settings = self.settings
        if settings.job is None or not (settings.dispatcher or settings.journal):
            raise ValueError(
                "nothing could resume from this commit. Give the Loader a job= name, and either "
                "dispatcher= or journal=."
            )
        self._check_open()
        assert self.connection.dispatcher is not None
        with self.connection.patiently():
            self.connection.dispatcher.commit(json.dumps(state), settings.timeout)

    def where(self) -> AnyPosition:
        if (current := self.connection.current) is not None:
            return current.position()
        view, settings = self.view, self.settings
        if self._position is None and settings.job is None:
            self._position = view.start_of(0)
        if self._position is None:
            self._check_open()
            commits = self.connection.committed()
            if (
                settings.has_own_workers
                and settings.journal
                and any(c.world_size != view.world_size for c in commits)
            ):
                raise StateError(
                    f"job {settings.job!r} committed with another world size. Each rank's "
                    "own dispatcher knows only that rank, so resizing needs a shared dispatcher=."
                )
            self._position = view.resume(commits, has_all_ranks=not settings.has_own_workers)
            if commits:
                self._resumed_at, self._restored_batches = self._position, self._position.batches
        return self._position

    def has_left_epoch(self) -> bool:
        """The position stays at the epoch's end until the next `for`, and so does a saved state."""
        return self._open_for is None and self._has_yielded_last_batch()

    def go_to_epoch(self, epoch: int) -> None:
        self.move_to(self.view.start_of(epoch, self.where().batches))
        self._restored_batches = self._epoch_ends_at = None

    def move_to(self, position: AnyPosition, error: BaseException | None = None) -> None:
        if isinstance(error, DataError):
            self.connection.end_pass(pb.OUTCOME_FAILED, error)
        elif self._has_yielded_last_batch():
            self.connection.end_pass(pb.OUTCOME_FINISHED)
        else:
            self.connection.end_pass(pb.OUTCOME_STOPPED)
        self._position, self._is_settled = position, True

    def _batches(self) -> int:
        return (self.connection.current or self.where()).batches

    def _has_yielded_last_batch(self) -> bool:
        return self._epoch_ends_at is not None and self._batches() == self._epoch_ends_at

    def _check_open(self) -> None:
        if not self._close.alive:
            raise ValueError("the loader is closed")
        if self.connection.owner != os.getpid():
            raise ValueError(
                "this Loader belongs to the process that made it, and each fork of that, such as a "
                "DataLoader's worker, would get the same data. Use the Loader in place of the "
                "DataLoader."
            )
        if (replaced := self.connection.replaced) is not None:
            raise replaced

    def _begin_pass(self) -> Pass:
        self._check_open()
        position, self._is_settled = self.where(), True
        begun = self.connection.begin_pass(position)
        if begun.ends_at != begun.batches:
            self._epoch_ends_at = begun.ends_at
        return begun

    def _note_waypoint(self, position: AnyPosition) -> None:
        options = {"settings": self.settings.shaping(), "version": self._version}
        waypoint = Waypoint(self.view.save(position), options | self.assemble.shaping)
        self.connection.batch_log.note_waypoint(waypoint, can_leap=self.view.can_leap(position))

    def _end_epoch(self, ended: Pass) -> None:
        self.connection.end_pass(pb.OUTCOME_FINISHED)
        self._position = self.view.start_of(ended.epoch + 1, ended.batches)
        self._epoch_ends_at = None
        resumed, self._resumed_at = self._resumed_at, None
        if resumed is not None and (resumed.epoch, resumed.batches) == (ended.epoch, ended.batches):
            warn(
                f"job {self.settings.job!r} had already committed all of epoch {ended.epoch}, "
                f"so this pass is empty. The next reads epoch {ended.epoch + 1}; to start over, "
                "use a new job name."
            )
