"""Finding this process's data-parallel position."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from runtime.data.errors import whole_number

T = TypeVar("T")

MAX_WORLD_SIZE = 65_536

# What launchers set to a number of processes, or of hosts that each run one.
_COUNT_VARIABLES = (
    *("WORLD_SIZE", "LOCAL_WORLD_SIZE", "PET_NNODES"),  # torchrun and its kin, Kubeflow
    *("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "FLUX_JOB_SIZE", "JSM_NAMESPACE_SIZE"),
    *("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "PALS_LOCAL_SIZE"),  # MPI
    *("HOROVOD_SIZE", "DMLC_NUM_WORKER", "PADDLE_TRAINERS_NUM"),
    *("JAX_NUM_PROCESSES", "MEGASCALE_NUM_SLICES", "XRT_SHARD_WORLD_SIZE"),
    "AWS_BATCH_JOB_NUM_NODES",
)
# What they set to a list of hosts, with commas between.
_LIST_VARIABLES = ("TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES", "SM_HOSTS")
# Some give only a process's own number. Any but 0 shows that there are others.
_RANK_VARIABLES = (
    *("RANK", "LOCAL_RANK", "HOROVOD_RANK", "JAX_PROCESS_ID"),
    *("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE"),
)
# TensorFlow's cluster and Vertex AI's, and the jobs in them that read training data.
_CLUSTER_VARIABLES = ("TF_CONFIG", "CLUSTER_SPEC")
_TRAINING_JOBS = ("chief", "master", "worker", "workerpool0", "workerpool1")


class UnsettledRankError(ValueError):
    """There are signs of other ranks, and no process group yet."""


def torch_distributed() -> Any:
    """`torch.distributed` if this process is using it, and else None. It imports nothing."""
    distributed = sys.modules.get("torch.distributed")
    in_use = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if in_use else None


def from_all_ranks(own: T, process_group: Any) -> list[T]:
    """A collective call. With no process group there is only this rank to hear from."""
    gathered = [own]
    if distributed := torch_distributed():
        gathered *= distributed.get_world_size(process_group)
        distributed.all_gather_object(gathered, own, group=process_group)
    return gathered


def find_rank(rank: int | None, world_size: int | None, process_group: Any) -> tuple[int, int]:
    if rank is None and world_size is None:
        _check_not_in_torch_worker()
        rank, world_size = _from_framework(process_group)
    if rank is None or world_size is None:
        raise ValueError("rank and world_size go together. Pass both, or neither.")
    world_size = whole_number("world_size", world_size, 1, MAX_WORLD_SIZE)
    return whole_number("rank", rank, 0, world_size - 1), world_size


def ranks_on_this_host() -> int:
    return _number_in("LOCAL_WORLD_SIZE") or 1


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
    # A script makes its loader before its Job, which makes the process group.
    if "runtime.training.job" in sys.modules and "TORCHELASTIC_RUN_ID" in os.environ:
        return _number_in("RANK"), _number_in("WORLD_SIZE")
    if sign := next(_signs_of_other_processes(), None):
        raise UnsettledRankError(
            f"{sign}, and each would get the same data. Initialise torch.distributed or "
            "jax.distributed before using the Loader, or pass rank= and world_size= "
            "(0 and 1, if this process is to read everything)."
        )
    return 0, 1


def _check_not_in_torch_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and (worker := data.get_worker_info()) and worker.num_workers > 1:
        raise ValueError(
            f"this is one of a DataLoader's {worker.num_workers} workers, and each would get the "
            "same data. Use the Loader in place of the DataLoader, or pass rank= and world_size=."
        )


def _signs_of_other_processes() -> Iterator[str]:
    counts = {name: _number_in(name) for name in _COUNT_VARIABLES}
    counts |= {name: os.environ.get(name, "").count(",") + 1 for name in _LIST_VARIABLES}
    counts |= {name: _count_trainers(os.environ.get(name, "")) for name in _CLUSTER_VARIABLES}
    yield from (f"{name} shows {count} processes" for name, count in counts.items() if count > 1)
    if not _number_in("WORLD_SIZE"):
        yield from (
            f"{name} shows several processes" for name in filter(_number_in, _RANK_VARIABLES)
        )


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else 0


def _count_trainers(text: str) -> int:
    """A config that is malformed launched nothing, and is for its own framework to complain of."""
    with suppress(ValueError, TypeError, AttributeError):
        config = json.loads(text)
        if config.get("task", {}).get("type") != "evaluator":  # Which reads alone.
            return sum(len(config.get("cluster", {}).get(job, ())) for job in _TRAINING_JOBS)
    return 0
