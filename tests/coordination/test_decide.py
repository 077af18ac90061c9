"""Barriers, agreeing on who is alive, keys and limits, without a server."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eventstore.status import Code, StatusError
from runtime.coordination import state
from runtime.coordination.decide import alive, barriers, checks, keys, tasks
from runtime.coordination.decide.barriers import LOST_COUNT
from runtime.coordination.decide.checks import Caller
from runtime.coordination.keyspace import normalized
from runtime.wire.pb import coordination_events_pb2 as pb
from tests.coordination.support import Job, name
from tests.sessions.support import fails


def started(size, **settings):
    job = Job(size, **settings)
    job.register_all()
    return job


def test_a_retry_of_a_finished_round_gets_its_answer_and_leaves_the_next_alone():
    job = started(2)
    job.arrive(0), job.arrive(0), job.arrive(1)
    job.arrive(0, 1)
    job.wait(10)
    job.arrive(0, 2)
    assert (job.arrive(1, 0), job.arrive(1, 1)) == (0, 1)
    assert job.passed(0)
    with fails(Code.DEADLINE_EXCEEDED):
        job.passed(1)
    assert not job.passed(2)
    assert len(job.events(pb.TaskArrived)) == 4


def test_a_timeout_names_who_was_missing_and_who_never_registered():
    job = Job(3)
    job.register(0, 1), job.register(1, 2)
    job.arrive(0)
    job.wait(9)
    assert not job.passed()
    job.wait(1)
    with fails(Code.DEADLINE_EXCEEDED, "registered: worker/1. Missing, and never .*: worker/2"):
        job.passed()
    (failed,) = job.events(pb.BarrierFailed)
    assert (failed.missing, failed.never_registered) == ([name(1), name(2)], [name(2)])


@pytest.mark.parametrize(
    ("index", "counter", "members", "code"),
    [
        (1, 0, (), Code.INVALID_ARGUMENT),
        (1, 0, (0, 1, 7), Code.INVALID_ARGUMENT),
        (2, 0, (0, 1), Code.INVALID_ARGUMENT),
        (1, 5, (0, 1), Code.INTERNAL),
        (1, -5, (0, 1), Code.INTERNAL),
    ],
)
def test_a_call_that_disagrees_fails_the_round_for_all_and_the_next_can_pass(
    index, counter, members, code
):
    job = started(3)
    job.arrive(0, 0, (0, 1))
    with fails(code):
        job.arrive(index, counter, members)
    with fails(code):
        job.passed(0)
    job.arrive(0, 1, (0, 1)), job.arrive(1, 1, (1, 0, 0))
    assert job.passed(1)


def test_a_member_that_fails_or_leaves_ends_open_and_later_rounds():
    for leave in (Job.expire, Job.shut_down):
        job = started(3)
        job.arrive(0), job.arrive(0, 0, (0, 1), barrier="pair")
        leave(job, 2)
        job.arrive(0, 1)
        for counter in (0, 1):
            with fails(Code.INTERNAL, "worker/2"):
                job.passed(counter)
        assert not job.passed(0, "pair")


def test_cancelling():
    job = started(2)
    job.arrive(0)
    job.act(barriers.cancel, Caller(), "b", 0, name(1))
    with fails(Code.CANCELLED, "worker/1 cancelled"):
        job.passed()
    with fails(Code.FAILED_PRECONDITION):
        job.act(barriers.cancel, Caller(), "b", 0, name(1))
    job.act(barriers.cancel, Caller(), "unused", 0, name(1))
    with fails(Code.INVALID_ARGUMENT, "before any task"):
        job.passed(job.arrive(0, barrier="unused"), "unused")


def test_a_restarted_task_loses_its_arrival_and_joins_the_round_that_is_due():
    job = started(2, recoverable_jobs=["worker"])
    job.arrive(0), job.arrive(1), job.arrive(0, 1)
    job.register(0, 11)
    job.arrive(1, 1)
    assert not job.passed(1)
    assert job.arrive(0, 0) == job.arrive(0, 0) == 1
    assert job.passed(1)
    assert [job.arrive(1, LOST_COUNT, call=call) for call in (5, 5)] == [2, 2]


def test_a_restarted_task_can_cancel_the_round_that_it_joined():
    job = started(2, recoverable_jobs=["worker"])
    job.arrive(0), job.arrive(1)
    job.register(0, 11)
    assert job.arrive(0, 0) == 1
    with fails(Code.FAILED_PRECONDITION, "not open"):
        job.act(barriers.cancel, Caller(), "b", 0, name(1))
    job.act(barriers.cancel, Caller(), "b", 0, name(0))
    with fails(Code.CANCELLED, "worker/0 cancelled"):
        job.passed(1)


def test_old_barriers_are_forgotten_and_can_still_be_used(monkeypatch):
    monkeypatch.setattr(state, "REMEMBERED_BARRIERS", 2)
    job = started(1)
    for barrier in "bcd":
        job.arrive(0, barrier=barrier)
    assert list(job.attempt.ended_barriers) == ["c", "d"]
    for counter in range(1, state.REMEMBERED_ROUNDS + 2):
        assert job.passed(job.arrive(0, counter))
    with fails(Code.FAILED_PRECONDITION, "too long ago"):
        job.passed(1)


def test_all_get_one_answer_on_who_is_alive_and_a_retry_opens_no_round():
    job = started(3, recoverable_jobs=["worker"])
    for index in (0, 1):
        job.act(alive.ask, Caller(call=10 + index), name(index), [])
    assert alive.answer(job.attempt, Caller(call=10), name(0)) is None
    job.expire(2)
    job.act(alive.ask, Caller(call=10), name(0), [])
    for index in (0, 1):
        answer = alive.answer(job.attempt, Caller(call=10 + index), name(index))
        assert (answer.alive, answer.incarnations) == ([name(0), name(1)], [1, 2])
    assert not job.attempt.alive_asked


def test_limits_refuse_growth_and_allow_shrinking(monkeypatch):
    monkeypatch.setattr(checks, "MAX_KEYS", 2)
    monkeypatch.setattr(checks, "MAX_STORED_BYTES", 10)
    job = started(1)
    job.act(keys.insert, "a", b"1234", False), job.act(keys.insert, "b", b"1234", False)
    for refused in ((keys.increment, "c", 1), (keys.insert, "a", b"12345", True)):
        with fails(Code.RESOURCE_EXHAUSTED, "Delete keys"):
            job.act(*refused)
    job.act(keys.delete, "a"), job.act(keys.increment, "c", 1)


KEYS = st.text("ab/0.", max_size=4)


@given(st.lists(st.tuples(st.booleans(), KEYS)), KEYS)
def test_keys_behave_like_a_tree(steps, listed):
    job, model = started(1), {}
    for inserts, key in steps:
        stored = normalized(key)
        if inserts:
            job.act(keys.insert, key, b"v", True)
            model[stored] = b"v"
        else:
            job.act(keys.delete, key)
            model = {k: v for k, v in model.items() if not f"{k}/".startswith(f"{stored}/")}
    assert job.attempt.keys.values == model
    assert job.attempt.keys.size == sum(len(key) + 1 for key in model)
    below = sorted(key for key in model if key.startswith(normalized(listed) + "/"))
    assert [entry.key for entry in keys.directory(job.attempt, listed).entries] == below


STEPS = [
    lambda job, i, n: job.register(i, 10 * n + i + 1),
    lambda job, i, n: job.register(i, i + 1),
    lambda job, i, n: job.register(i, 100 + 10 * n + i, f"id{n % 2}"),
    lambda job, i, n: job.arrive(i, n - 1, call=n + 1),
    lambda job, i, n: job.arrive(i, 0),
    lambda job, i, n: job.arrive(i, n, (0, 1), barrier="pair"),
    lambda job, i, n: job.act(barriers.cancel, Caller(), "b", n, name(i)),
    lambda job, i, n: job.act(alive.ask, Caller(call=1 + len(job.records)), name(i), []),
    lambda job, i, n: job.act(tasks.report_devices, Caller(), name(i), [b"d"], job.now),
    lambda job, i, n: job.act(tasks.reset, Caller(), name(i), job.now),
    lambda job, i, n: job.act(keys.increment, f"k/{i}", n),
    lambda job, i, n: job.beat(i, n),
    lambda job, i, n: job.expire(i),
    lambda job, i, n: job.shut_down(i),
    lambda job, i, n: job.wait(4 * n),
    lambda job, i, n: job.snapshot(),
]


@pytest.mark.parametrize("recoverable", [(), ("worker",)])
@pytest.mark.parametrize("together", [False, True])
@given(random=st.randoms(use_true_random=True))
def test_any_history_replays_and_leaves_no_round_stuck(recoverable, together, random):
    job = started(
        3,
        recoverable_jobs=recoverable,
        register_together=together,
        register_timeout=20,
        shutdown_timeout=20 * together,
        readmit_expired=random.random() < 0.3,
    )
    for _ in range(100):
        with suppress(StatusError):
            random.choice(STEPS)(job, random.randrange(3), random.randrange(4))
        attempt = job.attempt
        connected = {n for n, task in attempt.tasks.items() if task.phase == pb.Task.CONNECTED}
        for barrier in attempt.open_barriers.values():
            assert barrier.arrived < set(attempt.members_of(barrier))
            assert barrier.arrived <= connected
        for calls in attempt.alive_asked.values():
            assert set(calls) < connected
    job.assert_replay_agrees()
