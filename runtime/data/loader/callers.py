"""Telling from the call stack who is reading a loader.

Lightning takes any iterable, and offers it no hook. Wrappers that shard one do not say so either.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_LIGHTNING = ("lightning.", "pytorch_lightning.", "lightning_fabric.")
_RESTARTING_LOOPS = ("evaluation_loop", "prediction_loop")
# Each keeps only a part of what it reads, or reads on one rank alone.
_SHARDERS = {
    "IterableDatasetShard": "Accelerate",
    "DataLoaderDispatcher": "Accelerate",
    "StepExamplesIterable": "split_dataset_by_node",
    "ShardingFilterIterDataPipe": "sharding_filter",
}


def is_called_by_lightning() -> bool:
    """Call it straight from the public method. The user's hooks do not count."""
    return _module(sys._getframe(2)).startswith(_LIGHTNING)


def lightning_evaluates() -> bool:
    loops = (_module(frame) for frame in _frames() if ".loops." in _module(frame))
    return next((loop for loop in loops if loop.endswith("_loop")), "").endswith(_RESTARTING_LOOPS)


def state_that_lightning_skipped(loader: object) -> Any:
    """It restores no loader from a checkpoint of an epoch's end."""
    for frame in _frames():
        if frame.f_code.co_qualname == "_FitLoop.setup_data":
            loop = frame.f_locals["self"]
            loaders = getattr(loop._combined_loader, "flattened", ())  # It tries each one first.
            stateful = (each for each in loaders if hasattr(each, "state_dict"))
            states = loop._combined_loader_states_to_load
            for place, each in zip(range(len(states)), stateful, strict=False):
                if each is loader:
                    state, states[place] = states[place], None
                    return state
    return None


def lightning_epoch() -> int:
    """The one that it would give a sampler's `set_epoch`."""
    for frame in _frames():
        if frame.f_code.co_qualname.startswith("_FitLoop."):
            loop = frame.f_locals["self"]
            epochs, batches = loop.epoch_progress.total, loop.epoch_loop.batch_progress
            # Resuming from an epoch's last batch, it begins to read before it counts that epoch.
            is_behind = batches.is_last_batch and epochs.processed < epochs.started
            return int(loop.epoch_progress.current.processed + is_behind)
    return 0


def lightning_reads_ahead() -> bool:
    """It does if it knows no length, to learn which batch is the last."""
    for frame in _frames():
        if frame.f_code.co_qualname.startswith("_PrefetchDataFetcher."):
            fetcher = frame.f_locals["self"]
            return fetcher.length is None and fetcher.prefetch_batches > 0
    return False


def check_not_sharded_again(world_size: int) -> None:
    for frame in _frames() if world_size > 1 else ():
        if (name := frame.f_code.co_qualname.partition(".")[0]) in _SHARDERS:
            raise ValueError(
                f"this Loader has only its own rank's share of the data, and {_SHARDERS[name]} "
                f"({name}) would share that among the {world_size} ranks again, so most of it "
                "would never be used. Use the Loader unwrapped, with prepare or Trainer from "
                "runtime.data.huggingface if you use Accelerate. Or pass rank=0, world_size=1."
            )


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))
