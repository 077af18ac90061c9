"""Random numbers

A seeded op draws floats of up to 32 bits from the Philox stream that TensorFlow would, so a seeded
initializer gives the model that a stock task gives. Other ops use NumPy's faster generator.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import Outputs, Site, integer, integers, kernel
from runtime.graphs.variables.transaction import Variable
from runtime.wire.tensors import Array, DType, is_bfloat16, kind_of

BLOCKS = "blocks"  # In a node's memory: how much of its stream it has used.

_WORD = 0xFFFFFFFF
_BLOCKS_PER_ELEMENT = 256  # How far TensorFlow moves the stream on, whatever a run really used.
_BLOCKS_AT_ONCE = 1 << 14
_TRUNCATION = 2
_PHILOX, _ANY_ALGORITHM = 1, 3  # TensorFlow's numbers.
_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_FLOAT32, _UINT64 = np.dtype(np.float32), np.dtype(np.uint64)
_COST_PER_ELEMENT = 64  # In bytes of a plain pass.

_reserving = threading.Lock()

Stream = Callable[[Array], Array]  # From the numbers of blocks to four words for each.


def _philox(seed: int, seed2: int, blocks: Array) -> Array:
    """Philox 4x32 with ten rounds (Salmon and others, 2011)."""
    word, half = np.uint64(_WORD), np.uint64(32)
    a, b = blocks & word, blocks >> half
    c, d = np.full_like(blocks, seed2 & _WORD), np.full_like(blocks, seed2 >> 32 & _WORD)
    key0, key1 = seed & _WORD, seed >> 32 & _WORD
    for _ in range(10):
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, c = (right >> half) ^ b ^ np.uint64(key0), (left >> half) ^ d ^ np.uint64(key1)
        b, d = right & word, left & word
        key0, key1 = (key0 + 0x9E3779B9) & _WORD, (key1 + 0xBB67AE85) & _WORD
    return np.stack([a, b, c, d], -1).astype(np.uint32)


def _uniform(stream: Stream, groups: Array) -> Array:
    ones = stream(groups) & np.uint32(0x7FFFFF) | np.uint32(0x3F800000)
    return np.asarray(ones.view(np.float32) - np.float32(1))


def _normal(stream: Stream, groups: Array) -> Array:
    """Box-Muller. The functions run in float64, so that they round as C's do."""
    pairs = _uniform(stream, groups).reshape(-1, 2).astype(np.float64)
    logs = np.log(np.maximum(pairs[:, :1], np.float32(1e-7))).astype(np.float32)
    angles = (2 * np.pi * pairs[:, 1]).astype(np.float32).astype(np.float64)
    points = np.stack([np.sin(angles), np.cos(angles)], -1).astype(np.float32)
    return np.asarray(points * np.sqrt(np.float32(-2) * logs)).reshape(-1, 4)


def _truncated(stream: Stream, groups: Array) -> Array:
    """Each group of four has a stretch of the stream to itself, and keeps the first that fit."""
    starts = groups * np.uint64(_BLOCKS_PER_ELEMENT)
    drawn = _normal(stream, starts)
    while (np.abs(drawn) < _TRUNCATION).sum(1).min() < 4:
        drawn = np.hstack([drawn, _normal(stream, starts + np.uint64(drawn.shape[1] // 4))])
    fitting_first = np.argsort(np.abs(drawn) >= _TRUNCATION, axis=1, kind="stable")
    return np.take_along_axis(drawn, fitting_first[:, :4], 1)


def _numpy_truncated(generator: "np.random.Generator", count: int, dtype: DType) -> Array:
    values: Array = generator.standard_normal(count, dtype)
    while len(strays := np.flatnonzero(np.abs(values) >= _TRUNCATION)):
        values[strays] = generator.standard_normal(len(strays), dtype)
    return values


def _claim(dtype: DType, sizes: list[int]) -> None:
    offload.claim(dtype, sizes)
    offload.spend(math.prod(sizes) * _COST_PER_ELEMENT)


def _reserve(site: Site, dtype: DType, sizes: list[int]) -> int:
    """The first block of this run's stretch of the node's stream."""
    _claim(dtype, sizes)
    with _reserving:
        start: int = site.memory.get(BLOCKS, 0)
        site.memory[BLOCKS] = start + math.prod(sizes) * _BLOCKS_PER_ELEMENT
    return start


def _generator(seed: int, seed2: int, start: int) -> "np.random.Generator":
    return np.random.default_rng([seed % 2**64, seed2 % 2**64, start] if seed or seed2 else None)


class _Distribution(NamedTuple):
    stock: Callable[[Stream, Array], Array]
    fast: Callable[["np.random.Generator", int, DType], Array]

    def draw(self, sizes: list[int], dtype: DType, seed: int, seed2: int, start: int) -> Array:
        if kind_of(dtype) != "f":
            raise invalid(f"it draws floating-point numbers, not {dtype}.")
        count = math.prod(sizes)
        if dtype.itemsize > 4 or not (seed or seed2):
            drawn = self.fast(_generator(seed, seed2, start), count, np.promote_types(dtype, "f4"))
            if self.stock is _uniform and dtype.itemsize < 4:  # Rounding must not reach 1.
                drawn = np.floor(drawn * 2 ** _fraction_bits(dtype)) / 2 ** _fraction_bits(dtype)
            return drawn.astype(dtype, copy=False).reshape(sizes)
        # A narrow uniform number is made of a word's lowest bits.
        shift = np.uint32(23 - _fraction_bits(dtype) if self.stock is _uniform else 0)
        values = np.empty((-(-count // 4), 4), dtype)
        for at in range(0, len(values), _BLOCKS_AT_ONCE):
            groups = np.arange(at, min(at + _BLOCKS_AT_ONCE, len(values)), dtype=np.uint64)
            values[at : at + len(groups)] = self.stock(
                lambda blocks: _philox(seed, seed2, blocks + np.uint64(start)) << shift, groups
            )
        return values.reshape(-1)[:count].reshape(sizes)


def _fraction_bits(dtype: DType) -> int:
    return 7 if is_bfloat16(dtype) else int(np.finfo(dtype).nmant)


def _distribution(op: str, stateless: str, distribution: _Distribution) -> None:
    def run(shape: Array, *, site: Site, dtype: DType, seed: int = 0, seed2: int = 0) -> Outputs:
        sizes = integers(shape)
        return distribution.draw(sizes, dtype, seed, seed2, _reserve(site, dtype, sizes))

    def run_stateless(
        shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: DType = _FLOAT32
    ) -> Outputs:
        _check_philox(algorithm)
        _claim(dtype, sizes := integers(shape))
        start, seed2 = integers(counter)[:2]
        # With no seed at all, `draw` would pick one. Only the low 64 bits are used.
        return distribution.draw(sizes, dtype, integer(key) | 1 << 64, seed2, start)

    kernel(op, stateful=True)(run)
    kernel(f"Stateless{stateless}V2")(run_stateless)


_distribution(
    "RandomUniform", "RandomUniform", _Distribution(_uniform, lambda draw, n, t: draw.random(n, t))
)
_distribution(
    "RandomStandardNormal",
    "RandomNormal",
    _Distribution(_normal, lambda draw, n, t: draw.standard_normal(n, t)),
)
_distribution("TruncatedNormal", "TruncatedNormal", _Distribution(_truncated, _numpy_truncated))


def _check_philox(algorithm: Array) -> None:
    if integer(algorithm) not in (_PHILOX, _ANY_ALGORITHM):
        raise invalid("of TensorFlow's algorithms, it has only Philox.")


@kernel("StatelessRandomGetKeyCounter", outputs=2)
def key_and_counter(seed: Array) -> Outputs:
    """One block, under a fixed key, scrambles the two numbers of the seed."""
    low, high = integers(seed)
    key, seed2 = _philox(_SCRAMBLING_KEY, high, np.array([low % 2**64], np.uint64))[0].view("<u8")
    return np.array([key], np.uint64), np.array([0, seed2], np.uint64)


@kernel("StatelessRandomGetAlg")
def algorithm_of_device() -> Outputs:
    return np.int32(_PHILOX)


@kernel("StatelessRandomUniformFullIntV2")
def any_integers(
    shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: DType = _UINT64
) -> Outputs:
    _check_philox(algorithm)
    if dtype.kind not in "iu" or dtype.itemsize < 4:
        raise invalid(f"it draws integers of 32 or 64 bits, not {dtype}.")
    _claim(dtype, sizes := integers(shape))
    (start, seed2), count = integers(counter)[:2], math.prod(sizes)
    blocks = np.arange(-(-count * dtype.itemsize // 16), dtype=np.uint64) + np.uint64(start)
    return _philox(integer(key), seed2, blocks).reshape(-1).view(dtype)[:count].reshape(sizes)


@kernel("StatelessRandomUniformIntV2")
def integers_between(
    shape: Array, key: Array, counter: Array, algorithm: Array, low: Array, high: Array
) -> Outputs:
    if integer(low) >= integer(high):
        raise invalid(f"there is no integer from {low} up to {high}.")
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    drawn: Any = any_integers(shape, key, counter, algorithm, dtype=unsigned)
    return low + (drawn % unsigned.type(integer(high) - integer(low))).astype(low.dtype)


@kernel("RngReadAndSkip", writes=True)
def read_and_skip(state: Variable, algorithm: Array, elements: Array) -> Outputs:
    """For `tf.random.Generator`, whose state is a counter of two words and then a key."""
    _check_philox(algorithm)
    before = state.read()
    low, high, *rest = (word % 2**64 for word in integers(before))
    high, low = divmod((high << 64 | low) + integer(elements) * _BLOCKS_PER_ELEMENT, 2**64)
    state.assign(np.array([low, high % 2**64, *rest], np.uint64).view(np.int64))
    return before[:3]


@kernel("RandomUniformInt", stateful=True)
def uniform_integers(
    shape: Array, low: Array, high: Array, *, site: Site, seed: int = 0, seed2: int = 0
) -> Outputs:
    generator = _generator(seed, seed2, _reserve(site, low.dtype, integers(shape)))
    return generator.integers(integer(low), integer(high), integers(shape), low.dtype)
