"""What a `Job` and its node's agent tell each other, over a socket that is their user's alone."""

from typing import Any, NamedTuple

from runtime.training.versions import Label

AGENT_VARIABLE = "PERDURE_AGENT"  # The socket's path.
PLACE_VARIABLE = "PERDURE_TRAINER"  # Names this process to the agent.


# From a trainer


class Hello(NamedTuple):
    """Its `StepStatus` follows."""

    place: str
    timeout: float
    global_batch_size: int | None
    makes_own_group: bool  # The script does, before its `Job`.


class Beat(NamedTuple):
    pass


class Deposit(NamedTuple):
    label: Label
    capsule: bytes


class Broken(NamedTuple):
    """A collective failed, and this trainer waits for another round."""

    round: int
    time: float  # The first to fail makes the others fail.
    error: str


class Report(NamedTuple):
    round: int
    news: dict[str, Any]  # One field of a `ReportRequest`.


class Leaving(NamedTuple):
    how: str  # One of those below.


FINISHED = "finished"  # So has every other rank.
FAILED = "failed"  # By the user's own error.
PREEMPTED = "preempted"  # By SIGTERM, after a checkpoint.
FOLLOWED = "followed"  # Only because of a loss, and a new process should take its place.


# From the agent


class RoundBegan(NamedTuple):
    number: int
    rank: int
    world_size: int
    node: int
    port: int
    environment: dict[str, str]
    capsules: dict[Label, bytes]  # All that the node holds go to its first trainer.
    noticed_at: float  # When the last round was found to be over, in seconds since 1970.
    is_first: bool  # This process was started for this round.


class RoundOver(NamedTuple):
    number: int


class AllFinished(NamedTuple):
    pass
