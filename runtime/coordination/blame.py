"""Which of a round's failures came first. When one rank dies, the others soon fail as well."""

import signal
from typing import NamedTuple

from runtime.wire.pb.rendezvous_events_pb2 import NodeLeft, TrainerEnded

# A killed process's peers can raise before its own agent has seen it go.
_HEAD_START_MICROSECONDS = 250_000


class Cause(NamedTuple):
    round: int
    text: str
    trainer: TrainerEnded | None  # None if a whole node was lost.


def is_sudden(trainer: TrainerEnded) -> bool:
    """Whether it was killed from outside. SIGABRT is how a failed collective often ends one."""
    was_killed = trainer.status < 0 and trainer.status != -signal.SIGABRT
    return was_killed and not (trainer.stopped or trainer.exception)


def in_order_of_blame(trainer: TrainerEnded) -> tuple[int, bool, int]:
    """The latest round comes first, and within it the trainer that ended first."""
    head_start = _HEAD_START_MICROSECONDS if is_sudden(trainer) else 0
    return -trainer.round, trainer.followed, trainer.time - head_start


def first_cause(trainer: TrainerEnded | None, loss: NodeLeft | None) -> Cause | None:
    """Of the later round, from the first trainer to end and the first node to be lost.

    There is none if that trainer was told to stop, as when a node joins.
    """
    if loss is not None and (
        trainer is None
        or (
            (-loss.round, loss.silent_since) < (-trainer.round, trainer.time)
            # A node that could still report its trainer's failure was lost after that.
            and (loss.round, loss.name) != (trainer.round, trainer.node)
        )
    ):
        return Cause(loss.round, f"node {loss.name} {loss.how}", None)
    if trainer is None or trainer.stopped or trainer.followed:
        return None
    text = f"rank {trainer.rank} on node {trainer.node} {how_it_ended(trainer)}"
    return Cause(trainer.round, text, trainer)


def how_it_ended(trainer: TrainerEnded) -> str:
    return _ending(trainer) + (f" in step {trainer.step:,}" if trainer.HasField("step") else "")


def records_of(trainer: TrainerEnded) -> str:
    more = trainer.record_count - len(trainer.records)
    return ", ".join(map(str, trainer.records)) + (f" and {more:,} more" if more > 0 else "")


def _ending(trainer: TrainerEnded) -> str:
    if trainer.silent_seconds:
        return f"was silent for {trainer.silent_seconds:g} s"
    if trainer.stopped:
        return "was stopped by its agent"
    if trainer.exception:
        return f"raised {trainer.exception}"
    if trainer.status >= 0:
        return f"exited with status {trainer.status}" if trainer.status else "finished"
    try:
        return f"was killed by {signal.Signals(-trainer.status).name}"
    except ValueError:
        return f"was killed by signal {-trainer.status}"
