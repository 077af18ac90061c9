"""Random numbers

A seeded float32 op draws from the Philox stream that TensorFlow would, so a seeded initializer
gives the model that a stock task gives. Other ops use NumPy's generator, which is faster.
"""

import math
import threading
from collections.abc import Callable

import numpy as np

from runtime.errors import invalid
from runtime.graphs import offload
from runtime.graphs.kernels.registry import Outputs, Site, integer, integers, kernel
from runtime.wire.tensors import Array, DType

_WORD = 0xFFFFFFFF
_BLOCKS_PER_ELEMENT = 256  # How far TensorFlow moves the stream on, whatever a run really used.
_BLOCKS_AT_ONCE = 1 << 14
_TRUNCATION = 2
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


def _reserve(site: Site, dtype: DType, sizes: list[int]) -> int:
    """The first block of this run's stretch of the node's stream."""
    offload.claim(dtype, sizes)
    offload.spend(math.prod(sizes) * _COST_PER_ELEMENT)
    with _reserving:
        start: int = site.memory.get("blocks", 0)
        site.memory["blocks"] = start + math.prod(sizes) * _BLOCKS_PER_ELEMENT
    return start


def _generator(seed: int, seed2: int, start: int) -> "np.random.Generator":
    return np.random.default_rng([seed % 2**64, seed2 % 2**64, start] if seed or seed2 else None)


def _distribution(
    op: str,
    stock: Callable[[Stream, Array], Array],
    fast: Callable[["np.random.Generator", int, DType], Array],
) -> None:
    def run(shape: Array, *, site: Site, dtype: DType, seed: int = 0, seed2: int = 0) -> Outputs:
        if dtype.kind != "f":
            raise invalid(f"it draws floating-point numbers, not {dtype}.")
        sizes = integers(shape)
        start, count = _reserve(site, dtype, sizes), math.prod(sizes)
        if dtype != np.float32 or not (seed or seed2):
            drawn = fast(_generator(seed, seed2, start), count, np.promote_types(dtype, "f4"))
            return drawn.astype(dtype, copy=False).reshape(sizes)
        values = np.empty((-(-count // 4), 4), dtype)
        for at in range(0, len(values), _BLOCKS_AT_ONCE):
            groups = np.arange(at, min(at + _BLOCKS_AT_ONCE, len(values)), dtype=np.uint64)
            values[at : at + len(groups)] = stock(
                lambda blocks: _philox(seed, seed2, blocks + np.uint64(start)), groups
            )
        return values.reshape(-1)[:count].reshape(sizes)

    kernel(op)(run)


_distribution("RandomUniform", _uniform, lambda draw, count, dtype: draw.random(count, dtype))
_distribution("RandomStandardNormal", _normal, lambda draw, n, t: draw.standard_normal(n, t))
_distribution("TruncatedNormal", _truncated, _numpy_truncated)


@kernel("RandomUniformInt")
def uniform_integers(
    shape: Array, low: Array, high: Array, *, site: Site, seed: int = 0, seed2: int = 0
) -> Outputs:
    generator = _generator(seed, seed2, _reserve(site, low.dtype, integers(shape)))
    return generator.integers(integer(low), integer(high), integers(shape), low.dtype)
