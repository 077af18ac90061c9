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
