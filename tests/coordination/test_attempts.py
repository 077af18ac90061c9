"""Where one run of a job ends and the next begins, and how tasks come and go within one."""

import pytest

from eventstore.status import Code
from runtime.coordination.attempt_ids import attempt_id
from runtime.coordination.decide import attempts, keys, tasks
from runtime.coordination.decide.checks import Caller
from runtime.coordination.state import REGISTRATION
from runtime.wire.pb import coordination_events_pb2 as pb
from tests.coordination.support import Job, name
from tests.sessions.support import fails


@pytest.mark.parametrize("ending", ["shutdown", "failure"])
def test_an_unseen_incarnation_opens_an_empty_attempt_and_the_old_run_is_refused(ending):
    job = Job(2)
    old = job.register_all()
    job.act(keys.insert, "k", b"v", False)
    if ending == "shutdown":
        job.shut_down(0), job.shut_down(1)
    else:
        job.expire(1)
    assert job.register_all(first=11) != old
    assert (job.attempt.opened.number, job.attempt.keys.values) == (2, {})
    with fails(Code.INTERNAL, "another run"):
        job.act(keys.insert, "k", b"v", False, caller=Caller(service_incarnation=old))
    with fails(Code.ABORTED, "belongs to attempt 1"):
        job.beat(0, 1)
    assert job.attempt.failure is None


def test_a_conflict_fails_the_old_attempt_and_the_retry_opens_the_next():
    job = Job(2)
    job.register_all()
    with fails(Code.ABORTED, "Try again"):
        job.register(0, 11)
    assert tasks.error_for(job.attempt, Caller(), name(1)).code is Code.ABORTED
    job.register_all(first=11)
    assert job.attempt.opened.number == 2


def test_a_retired_incarnation_never_opens_an_attempt():
    job = Job(1)
    for incarnation in (1, 2):
        job.register(0, incarnation)
        job.shut_down(0)
    for incarnation in (1, 2):
        with fails(Code.FAILED_PRECONDITION):
            job.register(0, incarnation)
    assert job.attempt.opened.number == 2


def test_a_slow_task_joins_the_attempt_that_the_others_have_left():
    job = Job(2)
    service = job.register(0, 1)
    job.shut_down(0)
    assert job.register(1, 2) == service


def test_a_new_run_never_inherits_the_place_of_a_task_that_shut_down():
    job = Job(2)
    job.register_all()
    job.shut_down(0)
    with fails(Code.ABORTED, "Try again"):
        job.register(0, 11)
    job.register(0, 11)
    assert job.attempt.opened.number == 2


def test_ids_decide_which_run_is_which():
    job = Job(2)
    first = job.register(0, 1, "a")
    assert job.register_all(first=11, attempt="b") != first
    with fails(Code.FAILED_PRECONDITION, "was replaced"):
        job.register(1, 2, "a")
    with fails(Code.INTERNAL, "another run"):
        job.act(keys.delete, "k", caller=Caller(attempt="a"))
    with fails(Code.ABORTED, "new --attempt"):
        job.register(0, 21, "b")
    with fails(Code.FAILED_PRECONDITION, "has failed"):
        job.register(0, 21, "b")
    assert job.attempt.opened.number == 2


def test_the_default_id_comes_from_a_slurm_step():
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
    assert attempt_id(None, slurm) == "slurm-7.0.0"
    assert attempt_id(None, slurm | {"SLURM_RESTART_COUNT": "2"}) == "slurm-7.0.2"
    assert attempt_id("mine", slurm) == "mine"
    assert attempt_id(None, {"SLURM_JOB_ID": "7"}) == ""


def test_a_new_size_applies_from_the_next_attempt():
    job = Job(1)
    job.register_all()
    job.config = Job(2).config
    with fails(Code.ABORTED, "Try again"):
        job.register(1, 12)
    job.expire(0)
    job.register(1, 12)
    assert list(job.attempt.tasks) == [name(0), name(1)]


def test_registering_together_owes_no_heartbeats_and_fails_everyone_if_it_times_out():
    job = Job(3, register_together=True, register_timeout=5)
    job.register(0, 1), job.register(1, 2), job.register(1, 2)
    assert not attempts.is_answered(job.attempt, Caller(), name(0))
    assert tasks.beating(job.state) == []
    job.wait(5)
    with fails(Code.DEADLINE_EXCEEDED, "never registered: worker/2"):
        job.passed(0, REGISTRATION)
    assert {task.phase for task in job.attempt.tasks.values()} == {pb.Task.FAILED}


def test_a_wrong_incarnation_spreads_and_the_first_error_sticks():
    job = Job(2)
    job.register_all()
    with fails(Code.ABORTED):
        job.beat(0, 99)
    job.act(tasks.report_error, Caller(), name(0), Code.INTERNAL, "later")
    job.act(tasks.report_error, Caller(), name(1), Code.INTERNAL, "later")
    assert job.attempt.failure.code == Code.ABORTED
    with fails(Code.ABORTED, "has failed"):
        job.beat(0, 1)


def test_a_recoverable_task_is_replaced_without_a_word_to_its_peers():
    job = Job(2, recoverable_jobs=["worker"])
    service = job.register_all()
    job.expire(0)
    assert tasks.error_for(job.attempt, Caller(), name(1)) is None
    assert job.register(0, 11) == job.register(0, 21) == service
    with fails(Code.ABORTED, "replaced"):
        job.beat(0, 11)
    with fails(Code.FAILED_PRECONDITION, "replaced"):
        job.register(0, 11)
    assert tasks.beating(job.state) == [(name(0), 21), (name(1), 2)]


def test_an_expired_task_is_readmitted_if_the_config_allows():
    job = Job(2, readmit_expired=True)
    service = job.register_all()
    job.expire(0)
    assert job.register(0, 11) == service
    assert job.attempt.failure is None


def test_a_shutdown_gets_its_first_answer_even_from_the_next_attempt():
    job = Job(2, shutdown_timeout=5)
    caller = Caller(service_incarnation=job.register_all())
    assert [job.shut_down(index, caller) for index in (0, 0, 1, 0)] == [False, False, True, True]
    job.register(0, 11)
    assert job.shut_down(1, caller)
    assert job.attempt.tasks[name(1)].phase == pb.Task.ABSENT


def test_a_shutdown_that_times_out_fails_callers_and_pollers():
    job = Job(2, shutdown_timeout=5)
    job.register_all()
    job.shut_down(0)
    job.wait(5)
    for index in (0, 1):
        with fails(Code.INTERNAL, "Missing, though registered: worker/1"):
            job.shut_down(index)
        assert tasks.error_for(job.attempt, Caller(), name(index)).code is Code.INTERNAL


def test_heartbeats_are_tolerated_for_one_timeout_after_a_shutdown():
    job = Job(1, heartbeat_timeout=10)
    job.register_all()
    job.shut_down(0)
    job.beat(0, 1)
    job.wait(11)
    with fails(Code.INVALID_ARGUMENT, "not connected"):
        job.beat(0, 1)


@pytest.mark.parametrize("settings", [{"readmit_expired": True}, {"recoverable_jobs": ["worker"]}])
def test_a_replaced_process_that_wakes_up_harms_neither_its_successor_nor_the_keys(settings):
    job = Job(2, **settings)
    job.register_all()
    job.expire(0)
    job.register(0, 11)
    with fails(Code.ABORTED, "has replaced this one"):
        job.beat(0, 1)
    with fails(Code.ABORTED, "has replaced this one"):
        job.act(keys.increment, "n", 1, caller=Caller(incarnation=1))
    job.beat(0, 11)
    assert (job.attempt.failure, job.attempt.keys.values) == (None, {})
