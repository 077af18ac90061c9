"""A data service of real processes, and ways to look at what it did."""

import itertools

import pytest

from runtime.data import Loader
from runtime.data.dispatcher.state import MACHINE as DISPATCHER
from runtime.data.worker.state import MACHINE as DATA_WORKER
from tests.support.journals import events_of, state_of
from tests.support.waiting import wait_until


class DataCluster:
    def __init__(self, make_server, journal, *dispatcher_options, workers=2):
        self.journal = journal
        self._make_server = make_server
        self.dispatcher = make_server("dispatcher", journal, *dispatcher_options).start()
        self.workers = []
        self.add_workers(workers)

    def add_workers(self, count, *options, **settings):
        new = [
            self._make_server(
                "data-worker",
                self.journal,
                *("--dispatcher", self.dispatcher.address, "--task", len(self.workers) + number),
                *options,
                **settings,
            ).launch()
            for number in range(count)
        ]
        self.workers += [worker.wait_ready() for worker in new]
        wait_until(
            lambda: (
                {w.address for w in new} <= {w.info.address for w in self.state().workers.values()}
            ),
            "the workers to register",
        )
        return new

    def loader(self, dataset, batch_size=None, **options):
        options.setdefault("timeout", 120)
        return Loader(dataset, batch_size=batch_size, dispatcher=self.dispatcher.address, **options)

    def global_loader(self, dataset, size, **options):
        address = self.dispatcher.address
        return Loader(dataset, global_batch_size=size, dispatcher=address, timeout=120, **options)

    def state(self):
        return state_of(self.journal, "dispatcher", DISPATCHER)

    def events(self, kind=None):
        return events_of(self.journal, "dispatcher", DISPATCHER, kind)

    def worker_state(self, task=0):
        return state_of(self.journal, f"data-worker/{task}", DATA_WORKER)

    def worker_events(self, task=0, kind=None):
        return events_of(self.journal, f"data-worker/{task}", DATA_WORKER, kind)


def quick_and_slow(cases, *quick):
    """The names of `cases` as parameters, of which `make test` runs only `quick`."""
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in cases]


def take(iterable, count):
    return list(itertools.islice(iterable, count))


def flat(batches):
    return [element for batch in batches for element in batch.tolist()]
