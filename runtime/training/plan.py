"""From what each rank holds, to what each must do so that all hold one state. No I/O.

Whoever took a step had the whole gradient, so the newest version that any rank holds is right.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runtime.training.versions import Label, Version

OTHER_NODES = 2  # That hold a copy of each capsule. Its own node's agent has one too.


class Progress(NamedTuple):
    """How far a script has got, past where a replacement could join it. The furthest is right."""

    has_finished: bool = False
    left_loop_at: int = -1  # The step at which it last left a loop of steps.
    loop: int = -1  # The latest that it began. A loop is known by its count of steps.


class Offer(NamedTuple):
    node: int
    version: Version | None  # None for a new process, or one whose state is half-changed.
    labels: Sequence[Label]
    has_trained: bool
    progress: Progress


@dataclass
class Orders:
    """For one rank."""

    version: Version | None = None  # None if survivors cannot be the source.
    why_not: str = ""
    old_world_size: int = 0
    donor: int | None = None
    takers: list[int] = field(default_factory=list)
    # With the rank at the other end, which may be this one.
    capsules_out: list[tuple[Label, int]] = field(default_factory=list)
    capsules_in: list[tuple[Label, int]] = field(default_factory=list)
    # From now on:
    copies_to: list[int] = field(default_factory=list)
    copies_from: list[int] = field(default_factory=list)


def plan(offers: Sequence[Offer]) -> list[Orders]:
    orders = [Orders() for _ in offers]
    _choose_neighbours(offers, orders)
    newest = max((offer.version for offer in offers if offer.version is not None), default=None)
    holders: dict[Label, list[int]] = defaultdict(list)
    for rank, offer in enumerate(offers):
        for label in offer.labels:
            if label.version == newest:
                holders[label].append(rank)
    old_size = next((label.world_size for label in holders), 0)
    if newest is None or not 0 < old_size == len(holders):
        why_not = _why_not(offers, newest)
        for each in orders:
            each.why_not = why_not
        return orders

    donors = [rank for rank, offer in enumerate(offers) if offer.version == newest]
    takers = [rank for rank, offer in enumerate(offers) if offer.version != newest]
    for each in orders:
        each.version, each.old_world_size = newest, old_size
    for number, taker in enumerate(takers):
        donor = orders[taker].donor = donors[number % len(donors)]
        orders[donor].takers.append(taker)
    for label, ranks in sorted(holders.items()):
        heir = label.rank % len(offers)
        # A copy on another node was made a moment earlier, before the optimizer's step.
        near = (rank for rank in ranks if offers[rank].node == offers[heir].node)
        holder = heir if heir in ranks else next(near, ranks[0])
        orders[holder].capsules_out.append((label, heir))
        orders[heir].capsules_in.append((label, holder))
    return orders


def _why_not(offers: Sequence[Offer], newest: Version | None) -> str:
    if newest is not None:
        return "too many nodes were lost at once"
    if any(offer.has_trained for offer in offers):
        return "each survivor was interrupted after its optimizer's step"
    return ""


def _choose_neighbours(offers: Sequence[Offer], orders: Sequence[Orders]) -> None:
    by_node: dict[int, list[int]] = defaultdict(list)
    for rank, offer in enumerate(offers):
        by_node[offer.node].append(rank)
    ring = list(by_node.values())
    for place, ranks in enumerate(ring):
        for distance in range(1, min(OTHER_NODES + 1, len(ring))):
            others = ring[(place + distance) % len(ring)]
            for number, rank in enumerate(ranks):
                neighbour = others[number % len(others)]
                orders[rank].copies_to.append(neighbour)
                orders[neighbour].copies_from.append(rank)
