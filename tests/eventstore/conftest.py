import asyncio
import inspect

import pytest

from eventstore.databases.location import parse_location
from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from tests.eventstore.hosting import STREAM


def pytest_pyfunc_call(pyfuncitem):
    """Runs each `async def` test on an event loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture
def database(journal):
    with open_journal(parse_location(journal)) as database:
        yield database


@pytest.fixture
def reader(database):
    return StreamReader(database, STREAM)
