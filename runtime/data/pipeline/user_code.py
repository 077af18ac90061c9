"""A pipeline's source and functions as live objects, made ready for the split whose turn it is."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runtime.data.errors import SourceError
from runtime.data.held.epochs import EpochChange, find_listeners
from runtime.data.held.generators import Generators
from runtime.data.held.own_state import OwnState
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.sources.items import Items

# Who last set each listener's epoch, by its id. Two iterators in one process may share a source.
_last_setters: "weakref.WeakValueDictionary[int, UserCode]" = weakref.WeakValueDictionary()


class UserCode:
    """Make one for all the splits that will be computed: finding what it holds takes time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        functions = [value for _, value in pipeline.user_objects()]
        self._listeners = find_listeners([*functions, *pipeline.source.datasets()])
        self._own_state = OwnState(pipeline.user_objects(), pipeline.layout.splits)
        self._epoch: int | None = None
        self._changes: list[EpochChange] = []

    @contextmanager
    def turn(self, epoch: int, states: dict[str, Any]) -> Iterator[OwnState]:
        """`states` is where the caller keeps its generators' and files' states between turns."""
        if self._listeners and not self._is_at(epoch):
            self._set_epoch(epoch)
        with self._own_state.swapped(states):
            yield self._own_state

    def undo_epoch(self) -> None:
        self._epoch = None
        while self._changes:
            self._changes.pop().undo()

    def _is_at(self, epoch: int) -> bool:
        setters = (_last_setters.get(id(listener)) for listener in self._listeners)
        return self._epoch == epoch and all(setter is self for setter in setters)

    def _set_epoch(self, epoch: int) -> None:
        self.undo_epoch()
        for listener in self._listeners:
            _last_setters.get(id(listener), self).undo_epoch()
            _last_setters[id(listener)] = self
        # What it draws has to be the same on every worker.
        seed, generators = self._pipeline.epoch_seed(epoch), Generators()
        with generators, self._own_state.swapped({}):
            generators.seed(seed)
            self._own_state.start(seed)
            for listener in self._listeners:
                self._changes.append(EpochChange(listener, epoch))
        source = self._pipeline.source
        if isinstance(source, Items) and len(source.items) != source.length:
            raise SourceError(
                f"set_epoch({epoch}) changed the dataset's length from {source.length:,} to "
                f"{len(source.items):,}, and a Dataset has one length. Keep the length and filter "
                "the records, or make a Dataset for each epoch from an object without set_epoch."
            )
        self._own_state.search()  # It may have made new generators.
        self._epoch = epoch
