"""Giving each split its own state of the generators and open files that the user's code holds."""

import mmap
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from runtime.data.held.generators import global_generators
from runtime.data.held.open_files import has_parking
from runtime.data.held.search import Named, find_held

# NumPy takes 128 bits from the system for a generator that was given no seed.
_MAX_CHOSEN_SEED = 2**64


class _Stateful(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    start: Callable[[int], object]  # Begins a split, from a seed.
    chosen_seed: object = None  # The user's, where the generator remembers it.
    is_file: bool = False


class OwnState:
    def __init__(self, roots: Iterable[Named], splits: int) -> None:
        self._roots, self._splits = list(roots), splits
        self._held: dict[str, tuple[_Stateful, bytes]] = {}
        self._late: set[str] = set()  # Generators that the user's code made as it ran.
        self._has_looked_late = False
        self.search()

    def search(self) -> None:
        shared = {id(generator) for generator in global_generators()}
        self._held = {}
        for name, value in find_held(self._roots, _is_stateful).items():
            if id(value) not in shared:
                held = _describe(value, self._splits)
                # A late one's seed may be from whichever split this process happened to get first.
                seed = None if name in self._late else held.chosen_seed
                self._held[name] = held, ascii((name, seed)).encode()

    def finds_late_generators(self) -> bool:
        """Datasets often make theirs on first use. So look again, once, after the first record."""
        if self._has_looked_late:
            return False
        self._has_looked_late, before = True, self._held
        self.search()
        late = {n for n, (held, _) in self._held.items() if n not in before and not held.is_file}
        self._late, self._held = late, before
        if late:
            self.search()
        return bool(late)

    def start(self, seed: int) -> None:
        for held, salt in self._held.values():
            held.start(xxh3_64_intdigest(salt, seed))

    def reseed(self, seed: int) -> None:
        """As `start`, part-way through a split, whose files stay where they are."""
        for held, salt in self._held.values():
            if not held.is_file:
                held.start(xxh3_64_intdigest(salt, seed))

    @contextmanager
    def swapped(self, states: dict[str, Any]) -> Iterator[None]:
        """Use `states`, and bring them up to date. Afterwards all is as it was."""
        theirs = {name: held.get() for name, (held, _) in self._held.items()}
        for name in states.keys() & theirs.keys():
            self._held[name][0].set(states[name])
        try:
            yield
        finally:
            for name, (held, _) in self._held.items():
                states[name] = held.get()
                held.set(theirs.get(name, states[name]))


def _is_stateful(value: object) -> bool:
    kinds = random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator
    torch_generator = getattr(sys.modules.get("torch"), "Generator", ())
    kind = type(value)
    is_known = issubclass(kind, (*kinds, torch_generator, mmap.mmap)) or has_parking(value)
    return is_known and kind is not random.SystemRandom


def _describe(value: Any, splits: int) -> _Stateful:
    if has_parking(value):
        return _describe_file(value, value.start if splits == 1 else value.parked_at)
    if isinstance(value, mmap.mmap):
        return _describe_file(value, None)
    if isinstance(value, random.Random):
        return _Stateful(value.getstate, value.setstate, value.seed)
    if isinstance(value, np.random.RandomState):
        return _describe_legacy(value)
    if isinstance(value, np.random.Generator | np.random.BitGenerator):
        return _describe_bits(getattr(value, "bit_generator", value))
    return _Stateful(value.get_state, value.set_state, value.manual_seed, value.initial_seed())


def _describe_file(file: Any, start: int | None) -> _Stateful:
    def seek(place: int | None) -> None:
        if place is not None and not file.closed:
            file.seek(place)

    def tell() -> int | None:
        return None if file.closed else int(file.tell())

    return _Stateful(tell, seek, lambda _: seek(start), is_file=True)


def _describe_legacy(generator: Any) -> _Stateful:
    kind = type(generator._bit_generator)

    def start(seed: int) -> None:
        if kind is np.random.MT19937:
            generator.seed(divmod(seed, 2**32))
        else:
            generator.set_state(np.random.RandomState(kind(seed)).get_state(legacy=False))

    return _Stateful(lambda: generator.get_state(legacy=False), generator.set_state, start)


def _describe_bits(bits: Any) -> _Stateful:
    def install(state: Any) -> None:
        bits.state = state

    def start(seed: int) -> None:
        bits.state = type(bits)(seed).state

    words = np.ravel(np.array(getattr(bits.seed_seq, "entropy", ()), object)).tolist()
    is_chosen = words and max(words) < _MAX_CHOSEN_SEED
    chosen = [*map(int, [*words, *bits.seed_seq.spawn_key])] if is_chosen else None
    return _Stateful(lambda: bits.state, install, start, chosen)
