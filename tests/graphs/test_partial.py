"""PartialRunMgr, by itself."""

import threading

import pytest

from runtime.graphs.partial.manager import PartialRunMgr
from runtime.sessions import Code, StatusError

EXECUTORS = StatusError(Code.INTERNAL, "the executor's")
CALLS = StatusError(Code.ABORTED, "the call's")


def test_find_or_create_gives_one_handle_for_each_step():
    runs = PartialRunMgr()
    (first, is_new), (other, _) = runs.find_or_create(1), runs.find_or_create(2)
    assert is_new
    assert runs.find_or_create(1) == (first, False)
    assert other is not first


@pytest.mark.parametrize("executor_first", [True, False])
@pytest.mark.parametrize("executors", [None, EXECUTORS])
@pytest.mark.parametrize("calls", [None, CALLS])
def test_the_last_call_completes_once_when_both_are_done(executor_first, executors, calls):
    runs, outcomes = PartialRunMgr(), []
    runs.find_or_create(1)
    ends = [
        lambda: runs.partial_run_done(1, outcomes.append, calls),
        lambda: runs.executor_done(1, executors),
    ]
    ends[executor_first]()
    assert (outcomes, len(runs)) == ([], 1)
    ends[not executor_first]()
    runs.executor_done(1, EXECUTORS)
    assert (outcomes, len(runs)) == ([executors or calls], 0)


def test_an_abandoned_run_is_cancelled_and_freed():
    runs, outcomes = PartialRunMgr(), []
    cancellation, _ = runs.find_or_create(1)
    runs.partial_run_done(1, outcomes.append)
    runs.abandon(1, CALLS)
    runs.executor_done(1)
    assert (outcomes, cancellation.error.message, len(runs)) == ([CALLS], CALLS.message, 0)
    runs.partial_run_done(1, outcomes.append)
    assert outcomes[1].code is Code.INVALID_ARGUMENT


def test_the_two_ends_may_race_on_threads():
    runs, outcomes, steps = PartialRunMgr(), [], range(20_000)
    for step in steps:
        runs.find_or_create(step)
    executor = threading.Thread(target=lambda: [runs.executor_done(step) for step in steps])
    executor.start()
    for step in steps:
        runs.partial_run_done(step, lambda _, step=step: outcomes.append(step))
    executor.join()
    assert (sorted(outcomes), len(runs)) == (list(steps), 0)
