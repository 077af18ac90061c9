"""What ranks are told to do, for any pattern of losses."""

import random

import pytest

from runtime.training.plan import OTHER_NODES, Offer, Progress, plan
from runtime.training.versions import CapsulePool, Label, Version


def fresh(node):
    return Offer(node, None, [], has_trained=False, progress=Progress())


@pytest.mark.parametrize("seed", range(60))
def test_every_rank_gets_the_newest_state_and_every_capsule_one_heir(seed):
    dice = random.Random(seed)
    nodes = [node for node in range(dice.randint(2, 6)) for _ in range(dice.randint(1, 4))]
    neighbours, pools = plan([fresh(node) for node in nodes]), {n: CapsulePool() for n in nodes}
    for step in range(9):
        for rank in dice.sample(range(len(nodes)), len(nodes)):
            for holder in (rank, *neighbours[rank].copies_to):
                pools[nodes[holder]].keep(Label(Version(1, step), rank, len(nodes)), b"")
    assert all(len({label.version for label in pool.all()}) <= 4 for pool in pools.values())
    gone = dice.sample(list(pools), dice.randint(0, min(OTHER_NODES, len(pools) - 1)))
    is_shrunk, offers = dice.random() < 0.5, []
    for node in nodes:
        if node not in gone:
            version = dice.choice([Version(1, 7), Version(1, 8), *[None] * bool(offers)])
            offers.append(Offer(node, version, list(pools[node].all()), True, Progress()))
        elif offers and not is_shrunk:
            offers.append(fresh(node))

    orders, newest = plan(offers), max(offer.version for offer in offers if offer.version)
    for rank, (offer, told) in enumerate(zip(offers, orders, strict=True)):
        assert told.version == newest
        if offer.version != newest:
            assert offers[told.donor].version == newest
            assert rank in orders[told.donor].takers
        for label, holder in told.capsules_in:
            assert label in offers[holder].labels
            assert (label, rank) in orders[holder].capsules_out
        inherited = [label.rank for label, _ in told.capsules_in]
        assert inherited == [*range(rank, len(nodes), len(offers))]


def test_a_missing_capsule_rules_the_survivors_out():
    survivor = Offer(0, Version(1, 5), [Label(Version(1, 5), 0, 2)], True, Progress())
    told = plan([survivor, fresh(1)])[0]
    assert (told.version, told.why_not) == (None, "too many nodes were lost at once")


def test_a_node_that_slept_through_a_round_takes_the_others_state():
    def at(node, version):
        return Offer(node, version, [Label(version, 0, 1)], True, Progress())

    sleeper, other = plan([at(0, Version(1, 6)), at(1, Version(2, 6))])
    assert (sleeper.donor, other.donor) == (1, None)
