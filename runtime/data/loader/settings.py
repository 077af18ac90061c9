"""A loader's options, checked."""

import bisect
import math
import os
from dataclasses import dataclass, field
from typing import Any, Literal

from runtime.data.errors import whole_number
from runtime.data.loader.ranks import ranks_on_this_host
from runtime.data.loader.skipping import Skip
from runtime.data.pipeline.producer import MAX_SHARES
from runtime.data.pipeline.spans import Layout
from runtime.data.pools.ray.options import RayWorkers

MAX_JOB_NAME = 128
MAX_LOCAL_WORKERS = 256


@dataclass(frozen=True)
class Settings:
    batch_size: int | None
    global_batch_size: int | None = None
    lanes: int | None = None
    drop_last: bool = False
    repeat: bool = False
    skip: Skip = field(default_factory=Skip)
    uneven: str = "error"
    arrays: str | None = None
    dispatcher: str | None = None
    job: str | None = None
    replica: int = 0
    num_workers: int | Literal["auto"] = 2
    workers: RayWorkers | None = None
    fork: bool = False
    journal: str | None = None
    prefetch_bytes: int = 256 << 20
    timeout: float = math.inf

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size, 1, 2**31)
        if self.global_batch_size is not None:
            whole_number("global_batch_size", self.global_batch_size, 1, 2**31)
        if self.lanes is not None:
            lanes = whole_number("lanes", self.lanes, 1, MAX_SHARES)
            if self.global_batch_size is None or self.global_batch_size % lanes:
                raise ValueError("lanes= needs a global_batch_size, and must divide it")
        whole_number("replica", self.replica, 0, 2**31)
        if self.num_workers == 0:
            raise ValueError(
                "a Loader needs a worker. To read in this process, iterate the Dataset."
            )
        self.worker_bounds()
        whole_number("prefetch_bytes", self.prefetch_bytes, 1)
        if not self.timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, or None, not {self.timeout}")
        if self.uneven not in ("error", "allow"):
            raise ValueError(f"uneven must be 'error' or 'allow', not {self.uneven!r}")
        if self.arrays not in (None, "numpy", "torch"):
            raise ValueError(f"arrays must be 'numpy' or 'torch', not {self.arrays!r}")
        job = self.job
        if job is not None and not (
            isinstance(job, str) and 0 < len(job) <= MAX_JOB_NAME and job.isprintable()
        ):
            raise ValueError(f"job must be 1 to {MAX_JOB_NAME} printable characters")
        if not isinstance(self.workers, RayWorkers | None):
            raise TypeError("workers= takes a RayWorkers. For a number, use num_workers=.")
        if self.workers and self.dispatcher is not None:
            raise ValueError(
                "workers= comes with a dispatcher of its own. To give a running dispatcher workers "
                "on Ray, use `perdure data-worker --ray`."
            )
        if self.fork and not self.has_own_workers:
            other = "workers" if self.workers else "dispatcher"
            raise ValueError(f"fork=True is for a loader's own workers. Leave out {other}=.")
        if self.dispatcher is not None and self.journal is not None:
            raise ValueError(
                "journal= is for a loader that starts its own dispatcher. "
                "Give a running dispatcher its journal with --journal."
            )

    @property
    def is_batched(self) -> bool:
        return self.batch_size is not None or self.global_batch_size is not None

    @property
    def has_own_workers(self) -> bool:
        return self.dispatcher is None and self.workers is None

    def worker_bounds(self) -> range:
        """How many of its own it may have. With "auto", up to its share of the host's cores."""
        if self.num_workers != "auto":
            count = whole_number("num_workers", self.num_workers, 1, MAX_LOCAL_WORKERS)
            return range(count, count + 1)
        cores = len(os.sched_getaffinity(0)) // ranks_on_this_host()
        return range(1, min(max(cores, 2), MAX_LOCAL_WORKERS) + 1)

    def shaping(self) -> dict[str, Any]:
        """Those that decide what is in a batch, as JSON can hold them."""
        sizes = {name: getattr(self, name) for name in ("batch_size", "global_batch_size", "lanes")}
        flags = {"drop_last": bool(self.drop_last), "repeat": bool(self.repeat)}
        choices = {"uneven": self.uneven, "arrays": self.arrays}
        return {name: size and int(size) for name, size in sizes.items()} | flags | choices

    def size_for(self, world_size: int) -> int:
        """The elements in one rank's batch."""
        return int(self.batch_size or (self.global_batch_size or world_size) // world_size)

    def has_ranks_in_step(self, world_size: int) -> bool:
        return world_size > 1 and self.uneven != "allow"

    def keeps_step(self, layout: Layout) -> Literal["by elements", "by batches"] | None:
        """What is equal among ranks that are at the same step."""
        if self.uneven == "allow":
            return None
        return "by batches" if self.repeat or layout.length is None else "by elements"

    def check_has_splits(self, layout: Layout, world_size: int) -> None:
        if self.repeat and layout.weigh([layout.whole(0)]) < world_size:
            unit = "splits" if layout.length is None else "elements"
            raise ValueError(
                f"the dataset has {layout.weigh([layout.whole(0)])} {unit} for {world_size} "
                "ranks, so a rank would wait for ever under repeat=True. Use more data, or "
                "smaller splits (split_size=, split_bytes=)."
            )

    def check_fits(self, length: int | None, world_size: int) -> None:
        if (size := self.global_batch_size) is not None:
            if size % world_size:
                raise ValueError(
                    f"global_batch_size={size} cannot be shared equally among {world_size} ranks. "
                    f"The nearest that divide it: {_nearest_divisors(size, world_size)}."
                )
            if self.drop_last and length is None and not self.repeat:
                raise ValueError(
                    "the dataset's length is not known, so a rank cannot tell if another's part of "
                    "a global batch is short. Leave out drop_last, or pass repeat=True."
                )
        if length is None and world_size > 1 and not self.repeat and self.uneven != "allow":
            raise ValueError(
                "the dataset's length is not known beforehand, so ranks would get different "
                "numbers of batches, which hangs DDP. Pass repeat=True and count steps, or pass "
                'uneven="allow" if your ranks need not keep in step.'
            )


def _nearest_divisors(number: int, near: int) -> str:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    divisors = sorted({*small, *(number // each for each in small)})
    place = bisect.bisect(divisors, near)
    return " and ".join(map(str, divisors[place - 1 : place + 1]))
