"""Where a rank is among a pipeline's splits, and state format 1, which says that."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from runtime.data.errors import StateError
from runtime.data.loader.states import checks
from runtime.data.loader.states.checks import is_count, require
from runtime.data.pipeline.spans import UNKNOWN_DIGEST, Layout, Span, check_disjoint
from runtime.wire.pb.data_pb2 import Commits

FORMAT = 1
MAX_EPOCHS_BEHIND = 1_000_000  # Summed over the ranks. Each costs a span in the new plan.
_KEYS = {"format", "rank", "world_size", "batches", "datasets"}
_SPAN_NUMBERS = 6
_DATASET_KEYS = {"fingerprint", "epoch", "surplus", "plan"}


class Position(NamedTuple):
    epoch: int  # The latest epoch of which this rank has taken its share.
    plan: tuple[Span, ...]  # What it has yet to yield, in order.
    surplus: int  # 1 if its share had one element more than the smallest, and else 0.
    batches: int  # Yielded so far, in all epochs.


@dataclass(frozen=True)
class Rank:
    """One rank's view of one dataset."""

    layout: Layout
    fingerprint: Mapping[str, str]
    rank: int
    world_size: int
    # More of the fingerprint, which the states of release 0.1.0 lack and dispatchers never see.
    content: Mapping[str, str] = field(default_factory=dict)
    keeps_step: Literal["by elements", "by batches"] | None = None

    @property
    def length(self) -> int | None:
        return self.layout.length

    def start_of(self, epoch: int, batches: int = 0) -> Position:
        return Position(epoch, *self.layout.share(epoch, self.rank, self.world_size), batches)

    def count_batches(self, position: Position, size: int, *, drop_last: bool) -> int:
        """For a known length. With `drop_last`, the count is the same on every rank."""
        left = self.layout.weigh(position.plan)
        return max(left - position.surplus, 0) // size if drop_last else -(-left // size)

    def count_elements(self, position: Position) -> int:
        return self.layout.weigh(position.plan)

    def after(self, position: Position, batches: int, size: int, *, repeats: bool) -> Position:
        """For a known length."""
        count, batches = batches * size, position.batches + batches
        while count > (left := self.layout.weigh(position.plan)) and repeats:
            position, count = self.start_of(position.epoch + 1), count - left
        return position._replace(
            plan=self.layout.slice(position.plan, count, left), batches=batches
        )

    def save(self, position: Position) -> dict[str, Any]:
        plan = position.plan
        if self.layout.length is not None:
            # Each output has its own place whatever its value, so a change can lose nothing.
            plan = _unchecked(plan)
        dataset = {
            "fingerprint": {**self.fingerprint, **self.content},
            "epoch": position.epoch,
            "surplus": position.surplus,
            "plan": [list(span[:_SPAN_NUMBERS]) for span in plan],
        }
        return {
            "format": FORMAT,
            "rank": self.rank,
            "world_size": self.world_size,
            "batches": position.batches,
            "datasets": [dataset],
        }

    def load(self, saved: object, *, strict: bool = True) -> Position:
        """From this rank's own state, or from a list of the states of all ranks."""
        if isinstance(saved, list | tuple):
            positions = self._one_of_each([self._parse(state, strict) for state in saved])
            position = self._from_all(positions)
            self._check_in_step(positions)
        else:
            owner, position = self._parse(saved, strict)
            if owner != self:
                theirs = owner.rank, owner.world_size
                raise checks.of_another_rank(theirs, (self.rank, self.world_size))
        return position if strict else position._replace(plan=_unchecked(position.plan))

    def resume(self, history: Sequence[Commits], *, has_all_ranks: bool = False) -> Position:
        """Work through a job's world sizes. A rank that never committed is where it began."""
        positions = [Position(0, (self.layout.whole(0),), 0, 0)]
        for number, commits in enumerate(history):
            ranks = [self._peer(rank, commits.world_size) for rank in range(commits.world_size)]
            before, positions = positions, []
            for rank in ranks:
                if rank.rank in commits.states:
                    positions.append(rank.load(json.loads(commits.states[rank.rank])))
                else:
                    positions.append(rank._from_all(before) if number else rank.start_of(0))
        if history and has_all_ranks:
            self._check_in_step(positions)
        return self._from_all(positions) if history else self.start_of(0)

    def _check_in_step(self, positions: Sequence[Position]) -> None:
        """At another world size, what is left is shared out anew, and so evenly."""
        if self.keeps_step is None or len(positions) != self.world_size:
            return

        def progress(position: Position) -> tuple[int, ...]:
            if self.keeps_step == "by batches":
                return (position.batches,)
            return position.epoch, -self.count_batches(position, 1, drop_last=True)

        ranks = sorted(range(self.world_size), key=lambda rank: progress(positions[rank]))
        behind, ahead = positions[ranks[0]], positions[ranks[-1]]
        if progress(behind) != progress(ahead):
            checks.warn_out_of_step((ranks[0], behind), (ranks[-1], ahead))

    def _peer(self, rank: int, world_size: int) -> "Rank":
        return replace(self, rank=rank, world_size=world_size)

    def _from_all(self, positions: Sequence[Position]) -> Position:
        if len(positions) == self.world_size:
            return positions[self.rank]
        epoch = max(position.epoch for position in positions)
        if sum(epoch - position.epoch for position in positions) > MAX_EPOCHS_BEHIND:
            raise StateError(
                f"the ranks' states are over {MAX_EPOCHS_BEHIND:,} epochs apart in all. "
                "Pass states that were saved by one run, at the same step."
            )
        left = [span for position in positions for span in position.plan]
        # A rank that is behind still owes its share of the epochs that others have begun.
        for rank, position in enumerate(positions):
            for later in range(position.epoch + 1, epoch + 1):
                left += self.layout.share(later, rank, len(positions))[0]
        check_disjoint(left)
        plan, surplus = self.layout.divide(sorted(left), self.rank, self.world_size)
        return Position(epoch, plan, surplus, max(position.batches for position in positions))

    def _one_of_each(self, parsed: Sequence[tuple["Rank", Position]]) -> list[Position]:
        sizes = sorted({owner.world_size for owner, _ in parsed})
        checks.check_one_world(sizes)
        by_rank: dict[int, Position] = {}
        for owner, position in parsed:
            if by_rank.setdefault(owner.rank, position) != position:  # Replicas save equal ones.
                raise StateError(f"the list holds two different states of rank {owner.rank}.")
        checks.check_all_ranks(by_rank, sizes[0])
        check_disjoint([span for position in by_rank.values() for span in position.plan])
        return [by_rank[rank] for rank in range(sizes[0])]

    def _parse(self, state: Any, strict: bool) -> tuple["Rank", Position]:
        require(
            checks.format_of([state]) == FORMAT and checks.keys_of(state) == _KEYS,
            "its keys differ",
        )
        datasets = state["datasets"]
        require(isinstance(datasets, list | tuple) and len(datasets) == 1, "bad 'datasets'")
        saved = datasets[0]
        require(isinstance(saved, Mapping) and saved.keys() == _DATASET_KEYS, "bad 'datasets'")
        checks.check_fingerprint(self.fingerprint, saved["fingerprint"])
        if strict:
            checks.check_content(self.content, saved["fingerprint"])
        numbers = state["rank"], state["world_size"], state["batches"], saved["epoch"]
        require(all(map(is_count, numbers)) and numbers[0] < numbers[1], "a bad number")
        require(is_count(saved["surplus"]) and saved["surplus"] <= 1, "bad 'surplus'")
        require(isinstance(saved["plan"], list | tuple), "bad 'plan'")
        plan = tuple(self._parse_span(row, saved["epoch"]) for row in saved["plan"])
        check_disjoint(plan)
        position = Position(saved["epoch"], plan, saved["surplus"], state["batches"])
        return self._peer(state["rank"], state["world_size"]), position

    def _parse_span(self, row: Any, epoch: int) -> Span:
        require(isinstance(row, list | tuple) and len(row) == _SPAN_NUMBERS, "bad 'plan'")
        require(all(type(number) is int for number in row), "bad 'plan'")
        span, layout = Span(*row), self.layout
        numbers = span.at(span.offset, 0) if span.digest == UNKNOWN_DIGEST else span
        require(all(map(is_count, numbers)) and span.epoch <= epoch, "bad 'plan'")
        if layout.length is None:
            offsets_fit = span.end_offset == 0
        else:
            offsets_fit = max(span.offset, span.end_offset) < layout.split_length
        inside = span.start < span.end <= layout.whole(0).end
        require(offsets_fit and inside, "its plan lies outside the dataset")
        return span


def _unchecked(plan: Sequence[Span]) -> tuple[Span, ...]:
    return tuple(span.at(span.offset, UNKNOWN_DIGEST) if span.offset else span for span in plan)
