"""A rank's lanes: which it reads, and how they are found again from saved states."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from runtime.data.errors import StateError, warn
from runtime.data.lanes.plan import LanePlan
from runtime.data.lanes.position import LanePosition, Lanes, SourcePosition
from runtime.data.lanes.recipe import describe, holders_above
from runtime.data.loader.settings import Settings
from runtime.data.loader.states import checks, format_two
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Span
from runtime.wire.pb.data_pb2 import Commits, MixChange

_MOST_WORK = 1.3  # Of all ranks, against one pass.


class LaneRank:
    """Without a global batch, each rank is one lane.

    With one, every lane fills the same number of its slots, lane after lane, and a rank reads the
    lanes that its slice touches.
    """

    def __init__(
        self, plan: LanePlan, settings: Settings, version: str, rank: int, world_size: int
    ) -> None:
        self.plan, self.rank, self.world_size = plan, rank, world_size
        self.length = plan.length
        self.change: MixChange | None = None  # That the last load made.
        self._settings = settings
        self._fingerprints = [
            {**shares.pipeline.fingerprint(), "version": version, "parts": shares.fingerprint()}
            for shares in plan.shares
        ]
        contents = (shares.pipeline.source.content() for shares in plan.shares)
        self._contents = [{part: text for part, text in each.items() if text} for each in contents]
        self._recipe = describe(plan.recipe, name=lambda number, _: f"source {number}")
        self._total = world_size
        if (size := settings.global_batch_size) is not None:
            self._total = settings.lanes or plan.default_lanes(size)

    def slots(self, total: int, rank: int | None = None) -> tuple[int, dict[int, range]]:
        """How many elements each lane gives for a step, and which of those are the rank's."""
        rank, size = self.rank if rank is None else rank, self._settings.size_for(self.world_size)
        each, start = size * self.world_size // total, size * rank
        lanes = range(start // each, -(-(start + size) // each))
        return each, {
            lane: range(max(start - lane * each, 0), min(start + size - lane * each, each))
            for lane in lanes
        }

    def warn_of_shared_lanes(self) -> None:
        ranks = range(self.world_size) if self.rank == 0 else ()
        work = sum(len(self.slots(self._total, rank)[1]) for rank in ranks) / self._total
        if work > _MOST_WORK:
            warn(
                f"{self.world_size} ranks share {self._total} lanes, so together they compute "
                f"{work:.1f} times what they use. For a new run, pass lanes= a multiple of the "
                "world sizes that it will have."
            )

    def start_of(self, epoch: int, batches: int = 0) -> Lanes:
        own = self.slots(self._total)[1]
        lanes = {lane: self.plan.start_of(epoch, lane, self._total) for lane in own}
        return Lanes(epoch, batches, self._total, lanes, 0, epoch)

    def count_batches(self, position: Lanes, size: int, *, drop_last: bool) -> int:
        """For a known length. With `drop_last`, the count is the same on every rank."""
        each, own = self.slots(position.total)
        left = {number: self.plan.left(lane) for number, lane in position.lanes.items()}
        if drop_last:
            return min(max(left[n] - position.lanes[n].surplus, 0) // each for n in own)
        return max(max(-(-(left[n] - slots.start) // each), 0) for n, slots in own.items())

    def count_elements(self, position: Lanes) -> int:
        (each, own), count = self.slots(position.total), 0
        for number, slots in own.items():
            steps, rest = divmod(self.plan.left(position.lanes[number]), each)
            count += steps * len(slots) + len(range(slots.start, min(slots.stop, rest)))
        return count

    def after(self, position: Lanes, batches: int, size: int, *, repeats: bool) -> Lanes:
        """For a known length, and lanes that were set out at an epoch's start."""
        assert position.origin is not None
        taken = position.taken + batches * self.slots(position.total)[0]
        lanes = {
            n: self.plan.after(position.origin, taken, n, position.total) for n in position.lanes
        }
        return position._replace(batches=position.batches + batches, lanes=lanes, taken=taken)

    def save(self, position: Lanes) -> dict[str, Any]:
        pairs = zip(self._fingerprints, self._contents, strict=True)
        fingerprints = [fingerprint | content for fingerprint, content in pairs]
        header = self.rank, self.world_size, self.plan.is_global, self._recipe, fingerprints
        return format_two.write(
            format_two.Header(*header), self._unchecked(position, all_of_it=False)
        )

    def load(self, saved: Any, *, strict: bool = True) -> Lanes:
        """From this rank's own state, from all ranks', or from any that tell of its lanes."""
        is_list = isinstance(saved, list | tuple)
        states = list(saved) if is_list else [saved]
        headers = list(map(format_two.read_header, states))
        checks.check_one_world({header.world_size for header in headers})
        first = headers[0]
        numbers = self._match_sources(first, strict)
        by_rank: dict[int, Lanes] = {}
        for header, state in zip(headers, states, strict=True):
            checks.require(header[2:4] == first[2:4], "the states are of different datasets")
            if (
                header.fingerprints != first.fingerprints
                and self._match_sources(header, strict) != numbers
            ):
                raise StateError("the states are of different datasets. Pass those of one run.")
            own = self._read(state, numbers)
            if by_rank.setdefault(header.rank, own) != own:  # Replicas save equal ones.
                raise StateError(f"the list holds two different states of rank {header.rank}.")
        if is_list and not first.is_global:
            checks.check_all_ranks(by_rank, first.world_size)
        if (position := self._from_ranks(by_rank, first.is_global)) is None:
            if is_list:
                checks.check_all_ranks(by_rank, first.world_size)
            raise checks.of_another_rank(first[:2], (self.rank, self.world_size))
        self._total, self.change = position.total, None
        if first.recipe != self._recipe or numbers != list(range(len(first.fingerprints))):
            self._note_change(first, position.batches)
        return position if strict else self._unchecked(position, all_of_it=True)

    def resume(self, history: Sequence[Commits], *, has_all_ranks: bool = False) -> Lanes:
        """Work through a job's world sizes. A rank that never committed is where it began."""
        states: list[Any] = []
        for commits in history:
            before, size = states, commits.world_size
            states = [json.loads(state) for state in commits.states.values()]
            if commits is history[-1] and size == self.world_size and not has_all_ranks:
                return self._resume_alone(commits, before)
            # Lanes keep in step, so one that is missing cannot have stayed behind.
            for rank in range(size) if not self.plan.is_global else ():
                if rank not in commits.states:
                    peer = self._peer(rank, size)
                    states.append(peer.save(peer.load(before) if before else peer.start_of(0)))
        return self.load(states) if states else self.start_of(0)

    def _resume_alone(self, commits: Commits, before: list[Any]) -> Lanes:
        if self.rank in commits.states:
            return self.load(json.loads(commits.states[self.rank]))
        return self.load(before) if before else self.start_of(0)

    def _peer(self, rank: int, world_size: int) -> "LaneRank":
        peer = object.__new__(LaneRank)
        vars(peer).update(vars(self), rank=rank, world_size=world_size, _total=world_size)
        return peer

    def _match_sources(self, header: format_two.Header, strict: bool) -> list[int | None]:
        """Each source's number in the state, or None if it is new."""
        unmatched = dict(enumerate(header.fingerprints))
        numbers: list[int | None] = []
        for ours, content in zip(self._fingerprints, self._contents, strict=True):
            same = [n for n, saved in unmatched.items() if not checks.difference(ours, saved)]
            # Sources can be alike in all but their content, as two lists of one length are.
            same.sort(key=lambda n: checks.difference(content, unmatched[n]) is not None)
            numbers.append(same[0] if same else None)
            if same:
                saved = unmatched.pop(same[0])
                checks.check_content(content if strict else {}, saved)
        if len(unmatched) == len(header.fingerprints):
            checks.check_fingerprint(self._fingerprints[0], header.fingerprints[0])
        if strict and (unmatched or None in numbers or header.recipe != self._recipe):
            detail = f"it was {header.recipe!r}, and this loader's is {self._recipe!r}"
            if unmatched and None in numbers:
                new, old = numbers.index(None), next(iter(unmatched.values()))
                detail = f"of source {new}, {checks.difference(self._fingerprints[new], old)}"
            raise StateError(
                f"the state is of another mix: {detail}. If you changed the weights or the sources "
                "on purpose, load with strict=False. Each source that stays then goes on from "
                "where it was."
            )
        return numbers

    def _read(self, state: Any, numbers: list[int | None]) -> Lanes:
        fresh = 0 if self.plan.repeats else state["epoch"]
        position = format_two.read_lanes(
            state, [*zip(self.plan.shares, numbers, strict=True)], fresh
        )
        lanes, holders = {}, holders_above(self.plan.recipe)
        for number, lane in position.lanes.items():
            sources = list(lane.sources)
            for source, saved in enumerate(numbers):
                if saved is None:
                    sources[source] = self.plan.start_of(fresh, number, position.total).sources[
                        source
                    ]
                fits = all(len(held.path) < holders[source] for held in sources[source].held)
                checks.require(fits, "it holds part of an element, which this dataset cannot")
            lanes[number] = lane._replace(sources=tuple(sources))
        return position._replace(lanes=lanes)

    def _from_ranks(self, by_rank: Mapping[int, Lanes], was_global: bool) -> Lanes | None:
        """None if they do not tell where this rank's lanes are."""
        in_order = sorted(by_rank.items(), key=lambda item: (item[1].batches, item[1].epoch))
        latest = in_order[-1][1]
        checks.require(all(p.total == latest.total for p in by_rank.values()), "lane counts differ")
        if was_global:
            self._check_one_step(in_order[0], in_order[-1])
        lanes = {number: lane for _, p in in_order for number, lane in p.lanes.items()}
        total = self._total_after(latest.total, was_global)
        own, is_kept = self.slots(total)[1], total == latest.total
        if is_kept and not was_global and not self.plan.is_global:
            if self._settings.uneven != "allow" and in_order[0][1].batches != latest.batches:
                self._check_ends_together(in_order[0], in_order[-1])
            return by_rank.get(self.rank)
        if was_global and self.length is not None and latest.origin is not None:
            for number in (own.keys() if is_kept else {*range(latest.total)}) - lanes.keys():
                lanes[number] = self.plan.after(latest.origin, latest.taken, number, latest.total)
        if is_kept and was_global and own.keys() <= lanes.keys():
            return latest._replace(lanes={number: lanes[number] for number in own})
        if len(lanes) < latest.total:
            return None
        dealt = self.plan.deal(lanes, total)
        epoch = max(position.epoch for position in by_rank.values())
        return Lanes(epoch, latest.batches, total, {number: dealt[number] for number in own})

    def _total_after(self, saved: int, was_global: bool) -> int:
        """A run keeps its lanes if it can, whatever the default has become."""
        size = self._settings.global_batch_size
        is_free = size is not None and self._settings.lanes is None and size % saved == 0
        return saved if is_free and was_global else self._total

    def _check_one_step(self, behind: tuple[int, Lanes], ahead: tuple[int, Lanes]) -> None:
        """In a finite epoch, a rank whose lanes ran out may have taken fewer batches."""
        (rank, first), (other, last) = behind, ahead
        in_lockstep = self.plan.repeats or self._settings.drop_last
        if first.taken != last.taken if in_lockstep else first.epoch != last.epoch:
            raise StateError(
                f"the states are from different steps: rank {rank} had read {first.batches:,} "
                f"batches, and rank {other} {last.batches:,}. Pass states of one step."
            )

    def _check_ends_together(self, behind: tuple[int, Lanes], ahead: tuple[int, Lanes]) -> None:
        # Shares of a known length differ by an element, and so perhaps by a batch in each epoch.
        is_exact = self.length is not None and not self.plan.repeats
        marks = {(position.epoch, position.taken) for _, position in (behind, ahead)}
        if not is_exact or len(marks) > 1:
            checks.warn_out_of_step(behind, ahead)

    def _note_change(self, saved: format_two.Header, batches: int) -> None:
        def spelt(recipe: str, fingerprints: Sequence[Any]) -> str:
            sources = (f"source {n} is {each.get('source')}" for n, each in enumerate(fingerprints))
            return "; ".join([recipe, *sources])

        before, after = (
            spelt(saved.recipe, saved.fingerprints),
            spelt(self._recipe, self._fingerprints),
        )
        self.change = MixChange(batches=batches, before=before, after=after)

    def _unchecked(self, position: Lanes, *, all_of_it: bool) -> Lanes:
        """Where the length is known each output has its own place, so a change can lose nothing."""

        def span_of(span: Span) -> Span:
            is_checked = not all_of_it and self.plan.shares[span.source].length is None
            return span.at(span.offset, UNKNOWN_DIGEST) if span.offset and not is_checked else span

        def source_of(source: SourcePosition) -> SourcePosition:
            return SourcePosition(
                source.epoch,
                tuple(track._replace(span=span_of(track.span)) for track in source.tracks),
                tuple(map(span_of, source.waiting)),
                tuple(held._replace(span=span_of(held.span)) for held in source.held),
            )

        def lane_of(lane: LanePosition) -> LanePosition:
            return lane._replace(sources=tuple(map(source_of, lane.sources)))

        return position._replace(lanes={n: lane_of(lane) for n, lane in position.lanes.items()})
