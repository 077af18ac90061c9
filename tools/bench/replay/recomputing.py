"""`Journal.batch_of` for a late step and an early one, in the journal of a real loader."""

import functools
import random
import time
from pathlib import Path

from runtime.data import Dataset, Loader
from runtime.errors import ConfigError
from runtime.replay import Journal

from ..results import Result, interleaved_medians, progress

EARLY_STEP, BATCH_SIZE = 100, 4


def measure_batch_of(path: Path, late_step: int, rounds: int) -> Result:
    progress(f"Reading {late_step:,} batches")
    records = Dataset.range(BATCH_SIZE * (late_step + 1))
    dataset = records.shuffle(seed=1).map(lambda number: number + random.random())
    got = {}
    with Loader(dataset, batch_size=BATCH_SIZE, num_workers=1, journal=path) as loader:
        for step, batch in enumerate(loader):
            loader.mark(step=step)
            if step in (EARLY_STEP, late_step):
                got[step] = batch.tolist()

    def seconds(step: int) -> float:
        started = time.process_time()
        with Journal(path) as journal:
            if journal.batch_of(dataset, step=step).tolist() != got[step]:
                raise ConfigError(f"step {step} came out differently. This is a bug in Perdure.")
        return time.process_time() - started

    steps = (functools.partial(seconds, step) for step in (late_step, EARLY_STEP))
    late, early = interleaved_medians(2 * rounds + 1, *steps)
    return Result(
        f"batch_of, step {late_step:,}", "s", late, early, f"step {EARLY_STEP}", at_most=2
    )
