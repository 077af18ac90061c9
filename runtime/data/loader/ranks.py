"""Finding this process's data-parallel position."""

import os
import sys
from typing import Any

from runtime.data.errors import whole_number

MAX_WORLD_SIZE = 65_536

# What launchers set to their number of processes.
_LAUNCHER_VARIABLES = (
    "WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_NTASKS",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "JAX_NUM_PROCESSES",
)


def torch_distributed() -> Any:
    """`torch.distributed` if this process is using it, and else None. It imports nothing."""
    distributed = sys.modules.get("torch.distributed")
    in_use = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if in_use else None


def find_rank(rank: int | None, world_size: int | None, process_group: Any) -> tuple[int, int]:
    if rank is None and world_size is None:
        rank, world_size = _from_framework(process_group)
    if rank is None or world_size is None:
        raise ValueError("rank and world_size go together. Pass both, or neither.")
    world_size = whole_number("world_size", world_size, 1, MAX_WORLD_SIZE)
    return whole_number("rank", rank, 0, world_size - 1), world_size


def _from_framework(process_group: Any) -> tuple[int, int]:
    if distributed := torch_distributed():
        if (rank := distributed.get_rank(process_group)) < 0:
            raise ValueError("this process is not a member of process_group")
        return rank, distributed.get_world_size(process_group)
    if process_group is not None:
        raise ValueError("process_group was given, but torch.distributed is not initialised")
    # Asked first, since counting processes would start JAX's backend before its time.
    if (jax := sys.modules.get("jax")) and getattr(jax.distributed, "is_initialized", bool)():
        return jax.process_index(), jax.process_count()
    counts = {name: os.environ.get(name, "") for name in _LAUNCHER_VARIABLES}
    counts["TPU_WORKER_HOSTNAMES"] = str(os.environ.get("TPU_WORKER_HOSTNAMES", "").count(",") + 1)
    for name, count in counts.items():
        if count.isdecimal() and int(count) > 1:
            raise ValueError(
                f"{name} shows {count} processes, and each would get the same data. Initialise "
                "torch.distributed or jax.distributed before making the Loader, or pass rank= "
                "and world_size=."
            )
    return 0, 1
