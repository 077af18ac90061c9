"""A trainer that reads epoch after epoch, and now and then resumes from its last commit."""

import itertools
import random as global_random
from collections.abc import Iterator
from random import Random

from runtime.data import Dataset, Loader

from ..referee import expect
from .base import CALL_SECONDS, Workload

_RECORDS = 400
_BATCH = 32
_PREFETCH_BYTES = 64 << 10  # Less than an epoch, so that faults find reads half done.


class Data(Workload):
    name = "data"
    roles = ("dispatcher", "data-worker")
    pause_seconds = 0.01

    def open(self) -> None:
        # Lambdas travel whole, so that data workers need not import this package.
        self._dataset = (
            Dataset.range(_RECORDS)
            .shuffle(seed=self.seed)
            .map(lambda record: (record, global_random.randbytes(256)))
            .filter(lambda element: element[0] % 7 != 0)
        )
        self._elements = self._resumptions = 0
        self._loader = self._new_loader()
        self.resources.callback(lambda: self._loader.close())

    def run(self, client: int, random: Random) -> Iterator[None]:
        for epoch in itertools.count():
            wanted = list(self._dataset.iterate(epoch=epoch))
            batches = [wanted[at : at + _BATCH] for at in range(0, len(wanted), _BATCH)]
            reading = iter(self._loader)
            for number, batch in enumerate(batches):
                if number and random.random() < 0.01:
                    self._loader.commit()
                    self._resume()
                    reading = iter(self._loader)
                found: list[tuple[int, bytes]] = next(reading, [])
                where = f"batch {number} of epoch {epoch}"
                expect([record for record, _ in found], [record for record, _ in batch], where)
                expect(found, batch, f"the content of {where}")
                self._elements += len(found)
                yield
            expect(next(reading, None), None, f"what follows the last batch of epoch {epoch}")
            if self.finishing.is_set():
                self._loader.commit()
                return

    def check_final_state(self) -> str:
        self._resume()
        return (
            f"{self._elements:,} elements arrived once and in order, over {self._loader.epoch:,} "
            f"epochs and {self._resumptions:,} resumptions"
        )

    def _resume(self) -> None:
        committed = self._loader.state_dict()
        self._loader.close()
        self._loader = self._new_loader()
        expect(self._loader.state_dict(), committed, "the position that a new loader resumes at")
        self._resumptions += 1

    def _new_loader(self) -> Loader:
        return Loader(
            self._dataset,
            batch_size=_BATCH,
            collate_fn=list,
            dispatcher=self.address,
            job="crashtest",
            rank=0,
            world_size=1,
            prefetch_bytes=_PREFETCH_BYTES,
            timeout=CALL_SECONDS,
        )
