"""Naming the records behind what `map_split` yields.

Its function may keep any record for as long as it likes, so an output can hold any that its split
had read by then. That prefix of the split is named by one number, the *place* of its last record:
the source index, or under a global shuffle the count of records before it, through all epochs.
"""

from collections.abc import Iterable

from runtime.data.pipeline.shuffling import order_seed, permuted
from runtime.wire.pb.data_pb2 import SourceMap


def records_up_to(places: Iterable[int], prefixes: SourceMap.Prefixes) -> list[int]:
    """The source indices in all those prefixes, once for each split that read them."""
    ends: dict[tuple[int, int], int] = {}
    for place in places:
        epoch, place = divmod(place, prefixes.permuted) if prefixes.permuted else (0, place)
        split = epoch, place - place % prefixes.split_size
        ends[split] = max(place + 1, ends.get(split, 0))
    records: list[int] = []
    for (epoch, start), end in ends.items():
        if prefixes.permuted:
            seed = order_seed(prefixes.seed, epoch)
            records += permuted(seed, prefixes.permuted, start, end)
        else:
            records += range(start, end)
    return records


def records_named(logged: list[int], described: SourceMap) -> list[int]:
    """The source indices that a batch's origins stand for, in any dataset."""
    if described.HasField("prefixes"):
        return records_up_to(logged, described.prefixes)
    if not any(source.HasField("prefixes") for source in described.sources):
        return logged
    records: list[int] = []
    bases = [part.first_index for part in described.parts]
    for source, base, end in zip(described.sources, bases, [*bases[1:], 2**64], strict=True):
        own = [index - base for index in logged if base <= index < end]
        records += (base + index for index in records_named(own, source))
    return records
