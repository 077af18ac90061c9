"""State format 2, which holds lanes, as plain data. docs/corpora.md describes it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from runtime.data.lanes.position import Held, LanePosition, Lanes, SourcePosition, Track
from runtime.data.lanes.shares import Shares
from runtime.data.loader.states.checks import format_of, is_count, keys_of, require
from runtime.data.pipeline.producer import MAX_SHARES
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span, check_disjoint

FORMAT = 2
_NUMBERS = "rank", "world_size", "batches", "epoch", "lane_count", "taken"
_KEYS = {*_NUMBERS, "format", "origin", "is_global", "recipe", "datasets", "lanes"}
_SPAN_NUMBERS = 7  # All its fields but the source, whose number may change.


class Header(NamedTuple):
    rank: int
    world_size: int
    is_global: bool
    recipe: str
    fingerprints: Sequence[Any]  # Of each source.


def write(header: Header, position: Lanes) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "rank": header.rank,
        "world_size": header.world_size,
        "batches": position.batches,
        "epoch": position.epoch,
        "is_global": header.is_global,
        "lane_count": position.total,
        "taken": position.taken,
        "origin": position.origin,
        "recipe": header.recipe,
        "datasets": [{"fingerprint": dict(each)} for each in header.fingerprints],
        "lanes": [
            {
                "lane": number,
                "surplus": lane.surplus,
                "counts": list(lane.counts),
                "sources": list(map(_write_source, lane.sources)),
            }
            for number, lane in position.lanes.items()
        ],
    }


def read_header(state: Any) -> Header:
    require(format_of([state]) == FORMAT and keys_of(state) == _KEYS, "its keys differ")
    require(all(is_count(state[name]) for name in _NUMBERS), "a bad number")
    require(state["rank"] < state["world_size"], "a bad number")
    require(0 < state["lane_count"] <= MAX_SHARES, "bad 'lane_count'")
    require(state["origin"] is None or is_count(state["origin"]), "bad 'origin'")
    require(isinstance(state["recipe"], str) and type(state["is_global"]) is bool, "bad 'recipe'")
    fingerprints = [each["fingerprint"] for each in _records(state["datasets"], {"fingerprint"})]
    require(fingerprints, "bad 'datasets'")
    return Header._make([*(state[name] for name in Header._fields[:-1]), fingerprints])


def read_lanes(state: Any, sources: Sequence[tuple[Shares, int | None]], fresh: int) -> Lanes:
    """Each of our sources has its number in the state, or None if it is new.

    A new one is left with nothing to read in the epoch `fresh`.
    """
    lanes = {}
    for lane in _records(state["lanes"], {"lane", "surplus", "counts", "sources"}):
        require(is_count(lane["lane"]) and lane["lane"] < state["lane_count"], "bad 'lane'")
        require(is_count(lane["surplus"]) and lane["surplus"] <= 1, "bad 'surplus'")
        saved = _records(lane["sources"], set(SourcePosition._fields))
        require(len(saved) == len(state["datasets"]), "bad 'sources'")
        positions = tuple(
            SourcePosition(fresh) if number is None else _read_source(saved[number], shares)
            for shares, number in sources
        )
        lanes[lane["lane"]] = LanePosition(positions, _counts(lane["counts"]), lane["surplus"])
    return Lanes(
        state["epoch"],
        state["batches"],
        state["lane_count"],
        lanes,
        state["taken"],
        state["origin"],
    )


def _write_source(source: SourcePosition) -> dict[str, Any]:
    return {
        "epoch": source.epoch,
        "tracks": [[*track[:3], *_write_span(track.span)] for track in source.tracks],
        "waiting": list(map(_write_span, source.waiting)),
        "held": [[*held[:2], *held.path, *_write_span(held.span)] for held in source.held],
    }


def _write_span(span: Span) -> list[int]:
    return [*span[:6], span.shares]


def _read_source(saved: Mapping[str, Any], shares: Shares) -> SourcePosition:
    require(is_count(epoch := saved["epoch"]), "bad 'epoch'")

    def rows(name: str, fewest: int, most: int) -> list[tuple[tuple[int, ...], Span]]:
        found = []
        for row in _listed(saved[name]):
            require(fewest <= len(_listed(row)) - _SPAN_NUMBERS <= most, f"bad {name!r}")
            span = Span._make([*row[-_SPAN_NUMBERS:-1], shares.source, row[-1]])
            is_unchecked = type(span.digest) is int and span.digest == UNKNOWN_DIGEST
            _counts(span._replace(digest=0) if is_unchecked else span)
            is_sound = span.epoch <= epoch and not span.is_empty and span.shares <= MAX_SHARES
            require(is_sound and shares.holds(span), "its plan lies outside the dataset")
            found.append((_counts(row[:-_SPAN_NUMBERS]), span))
        return found

    tracks = tuple(Track(row[0], row[1], row[2], span) for row, span in rows("tracks", 3, 3))
    is_numbered = len({track.number for track in tracks}) == len(tracks)
    require(is_numbered and all(track.weight for track in tracks), "bad 'tracks'")
    held = tuple(Held(row[0], row[1], row[2:], span) for row, span in rows("held", 2, 64))
    position = SourcePosition(epoch, tracks, tuple(s for _, s in rows("waiting", 0, 0)), held)
    check_disjoint(position.spans())
    return position


def _listed(value: Any) -> Sequence[Any]:
    require(isinstance(value, list | tuple), "a list is missing")
    return list(value)


def _counts(value: Any) -> tuple[int, ...]:
    require(all(map(is_count, _listed(value))), "a bad number")
    return tuple(value)


def _records(value: Any, keys: set[str]) -> Sequence[Any]:
    is_sound = all(isinstance(each, Mapping) and each.keys() == keys for each in _listed(value))
    require(is_sound, "its keys differ")
    return _listed(value)
