"""Tokenisers for both sides, and Grain's way to mix and pack. Its workers import this module."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Tokenize = Callable[[dict[str, Any]], dict[str, Any]]


def as_bytes(row: dict[str, Any]) -> dict[str, Any]:
    return {"input_ids": np.frombuffer(row["text"].encode(), np.uint8).astype(np.int64)}


def trained_tokenizer(texts: Sequence[str]) -> Tokenize:
    from tokenizers import ByteLevelBPETokenizer

    (tokenizer := ByteLevelBPETokenizer()).train_from_iterator(texts, 8000, show_progress=False)
    return functools.partial(_with, tokenizer)


def _with(tokenizer: Any, row: dict[str, Any]) -> dict[str, Any]:
    return {"input_ids": np.array(tokenizer.encode(row["text"]).ids)}


def packed(
    sources: Sequence[list[str]], weights: list[float], tokenize: Tokenize, length: int, size: int
) -> Any:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    extra = grain.experimental
    files = (
        grain.MapDataset.source(paths).repeat().map(extra.ParquetIterDataset) for paths in sources
    )
    rows = [extra.InterleaveIterDataset(each, cycle_length=1) for each in files]
    mixed = grain.IterDataset.mix(rows, weights).map(tokenize)
    packs = extra.ConcatThenSplitIterDataset(mixed, length_struct={"input_ids": length})
    return iter(packs.batch(size).mp_prefetch(grain.MultiprocessingOptions(num_workers=2)))
