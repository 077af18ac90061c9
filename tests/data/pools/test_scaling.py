"""The scaling rule, against a model of a trainer and its workers."""

import itertools
import random

import pytest

from runtime.data.pools.decide import Scaling, Use, rescale

TICK, START_SECONDS = 0.5, 3.0


def run(demand, seconds, *, most=64, room=64, others=0, useful=1000):
    """`demand(time)` is in workers. Gives (time, size, the share that was waited) at each tick."""
    scaling, starts, history, noise = Scaling(1, most, 1), [0.0], [], random.Random(0)
    for tick in range(int(seconds / TICK)):
        now = tick * TICK
        starts = [*starts, *[now] * scaling.size][: scaling.size]
        serving = min(sum(now >= start + START_SECONDS for start in starts), room)
        wanted = demand(now) * noise.uniform(0.9, 1.1)
        busy = min(wanted, serving + others, useful)
        waited = 1 - busy / wanted if wanted else 0
        scaling = rescale(scaling, Use(TICK, TICK, waited * TICK, busy * TICK), serving, others)
        history.append((now, scaling.size, waited))
    return history


def changes(history):
    return [size for size, _ in itertools.groupby(size for _, size, _ in history)]


@pytest.mark.parametrize("demand", [0.3, 1, 2.5, 7, 40])
def test_it_meets_a_steady_demand_soon_and_then_keeps_still(demand):
    history = run(lambda _: demand, 3600)
    assert max(waited for now, _, waited in history if now > 25) < 0.05
    assert demand <= history[-1][1] <= demand / 0.65 + 1
    assert len(changes(history[240:])) <= 2


def test_it_shrinks_when_the_demand_falls():
    history = run(lambda now: 20 if now < 100 else 2, 200)
    assert history[199][1] > 20
    assert history[-1][1] == 3


def test_pauses_that_come_again_and_again_stop_moving_it():
    history = run(lambda now: 0 if now % 200 > 130 else 8, 7200)
    assert len(changes(history[:800])) > 3
    assert len(changes(history[len(history) // 2 :])) == 1


def test_it_keeps_to_its_bounds_and_counts_other_workers():
    assert changes(run(lambda _: 100, 100, most=6))[-1] == 6
    assert changes(run(lambda _: 4, 100, others=8)) == [1]


def test_it_does_not_grow_for_a_wait_that_more_workers_would_not_end():
    assert max(changes(run(lambda _: 100, 600, useful=2))) <= 5


def test_workers_that_find_no_room_are_asked_for_once_and_given_up_with_the_demand():
    sizes = changes(run(lambda now: 30 if now < 100 else 0.1, 200, room=2))
    assert sizes[:2] == [1, 5]
    assert sizes[2:] == sorted(sizes[2:], reverse=True)
    assert sizes[-1] == 1
