"""Background work lasts for one epoch, and never fails unnoticed."""

import asyncio

import pytest

from eventstore.hosting.tasks import TaskGroup, first_of, result_of
from eventstore.status import Code, StatusError


class HastyClock:
    def sleep(self, seconds):
        return asyncio.sleep(0)


def failing_with(*codes):
    errors = [StatusError(code, "planted") for code in codes]

    async def work():
        if errors:
            raise errors.pop(0)

    return work, errors


@pytest.mark.parametrize("how", ["repeat", "retry"])
async def test_an_outage_is_ridden_out_and_any_other_error_reaches_the_root(how):
    root = TaskGroup(HastyClock())
    group = TaskGroup(HastyClock(), root)
    work, _ = failing_with(Code.UNAVAILABLE, Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED)
    group.repeat(work, every=1) if how == "repeat" else group.retry(work)
    for _ in range(2):
        with pytest.raises(StatusError, match="RESOURCE_EXHAUSTED"):
            await root.until_failed()


async def test_a_requests_error_goes_to_its_callers_alone():
    group = TaskGroup(HastyClock())
    with pytest.raises(StatusError, match="NOT_FOUND"):
        await result_of(group.start_for_callers(failing_with(Code.NOT_FOUND)[0]()))
    await first_of(group.until_failed(), asyncio.sleep(0.01))


async def test_the_end_of_a_group_is_an_outage_to_callers_early_or_late():
    group = TaskGroup(HastyClock())
    early = group.start_for_callers(asyncio.Event().wait())
    group.cancel()
    for task in (early, group.start_for_callers(asyncio.Event().wait())):
        with pytest.raises(StatusError, match="UNAVAILABLE"):
            await result_of(task)


async def test_closing_waits_for_a_subgroup_to_clean_up():
    root, cleaned = TaskGroup(HastyClock()), []

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    group = TaskGroup(HastyClock(), root)
    group.start(work())
    await asyncio.sleep(0)
    group.cancel()
    await root.close()
    assert cleaned
