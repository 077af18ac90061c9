"""Shuffling by algorithms of our own.

Saved positions depend on these exact results, so they rest on integer arithmetic alone and must
never change. The tests pin them.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

_MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
_MULTIPLIERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # SplitMix64's.
_ROUNDS = 8
_BLOCK = 4096

# What a seed that derives from the shuffle's is for.
ORDER, WITHIN_SPLIT, USER_CODE, SET_EPOCH, LINE, READING, TURNS, MIX = range(8)


def derive(*numbers: int) -> int:
    """A 64-bit seed that depends on each number, and on their order."""
    seed = 0
    for number in numbers:
        seed = _scramble((seed + GOLDEN + number) & _MASK)
    return seed


def order_seed(seed: int, epoch: int) -> int:
    """Of an epoch's permutation of records or of splits."""
    return derive(seed, ORDER, epoch)


def permuted(seed: int, size: int, start: int, stop: int) -> list[int]:
    """Entries `start` to `stop` of a permutation of `range(size)`, in constant memory."""
    entries: list[int] = []
    for base in range(start - start % _BLOCK, stop, _BLOCK):
        entries += _block(seed, size, base)[max(start - base, 0) : stop - base].tolist()
    return entries


def random_order(seed: int, size: int) -> NDArray[np.intp]:
    """A permutation of `range(size)`, all at once."""
    keys = np.arange(size, dtype=np.uint64) * np.uint64(GOLDEN) + np.uint64(seed)
    for shift, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(multiplier)
    return np.argsort(keys)  # No two are equal.


def shuffled(items: Iterable[T], seed: int, buffer_size: int) -> Iterator[T]:
    """A full shuffle of up to `buffer_size` items, and a sliding one of more."""

    def draw() -> T:
        nonlocal seed
        seed = (seed + GOLDEN) & _MASK
        place = _scramble(seed) * len(buffer) >> 64
        buffer[place], buffer[-1] = buffer[-1], buffer[place]
        return buffer.pop()

    buffer: list[T] = []
    for item in items:
        buffer.append(item)
        if len(buffer) >= buffer_size:
            yield draw()
    while buffer:
        yield draw()


def _scramble(x: int) -> int:
    x = (x ^ x >> 30) * _MULTIPLIERS[0] & _MASK
    x = (x ^ x >> 27) * _MULTIPLIERS[1] & _MASK
    return x ^ x >> 31


# By the block, because NumPy's cost per call would dwarf the work for one small split.
@functools.lru_cache(maxsize=32)
def _block(seed: int, size: int, base: int) -> NDArray[np.uint64]:
    # A Feistel network permutes a power of four. Whatever lands outside `size` goes round again.
    half_bits = max(4, ((size - 1).bit_length() + 1) // 2)
    keys = [np.uint64(derive(seed, number)) for number in range(_ROUNDS)]
    entries = np.arange(base, min(base + _BLOCK, size), dtype=np.uint64)
    outside = np.arange(len(entries))
    while len(outside):
        entries[outside] = _feistel(entries[outside], keys, half_bits)
        outside = outside[entries[outside] >= np.uint64(size)]
    return entries


def _feistel(x: NDArray[np.uint64], keys: list[np.uint64], half_bits: int) -> NDArray[np.uint64]:
    half, top = np.uint64(half_bits), np.uint64(64 - half_bits)
    left, right = x >> half, x & np.uint64(2**half_bits - 1)
    for key in keys:
        mixed = (right + key) * np.uint64(_MULTIPLIERS[0])
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(_MULTIPLIERS[1])
        left, right = right, left ^ mixed >> top
    return np.asarray(left << half | right)
