from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime.coordination import Agent, Config


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(16)
    yield threads
    threads.shutdown(wait=False)


@pytest.fixture
def agents():
    """Makes connected agents of the job `worker`, and closes them after the test."""
    made = []

    def make(server, *indices, **options):
        new = [Agent() for _ in indices]
        made.extend(new)
        for agent, index in zip(new, indices, strict=True):
            agent.initialize("worker", index, Config(), server.address, **options)
            agent.connect()
        return new

    yield make
    for agent in made:
        agent.close()


@pytest.fixture
def coordinator(servers, sqlite_journal):
    return lambda *options, **settings: servers("coordinator", sqlite_journal, *options, **settings)
