"""What reading a journal gives: plain values, which outlive the connection."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Level = Literal["fault", "in flight", "note"]


@dataclass(frozen=True, kw_only=True)
class Event:
    stream: str
    position: int
    time: datetime
    kind: str
    epoch: int
    subjects: list[str]
    cause: str
    sentence: str
    fields: dict[str, Any] = field(repr=False)  # With tensors and bytes summarised.


@dataclass(frozen=True, kw_only=True)
class Moment:
    event: Event
    because: str
    skipped: int  # Events just before this one that the story leaves out.


@dataclass(frozen=True, kw_only=True)
class Story:
    subject: str
    summary: list[str]
    ranks: list[dict[str, Any]]  # For a job: each rank's host, last batch and time spent waiting.
    moments: list[Moment] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class SourceRecord:
    index: int
    where: str  # For a person.
    file: str | None = None
    line: int | None = None  # From 1. Only if it is exact.


@dataclass(frozen=True, kw_only=True)
class Batch:
    """One time that one rank yielded a batch."""

    job: str
    rank: int
    replica: int
    number: int
    attempt: int  # From 1. A rollback makes another.
    step: int | None
    epoch: int
    host: str
    workers: list[str]
    stream: str
    position: int
    time: datetime  # When the dispatcher heard of it.
    records: list[SourceRecord] = field(repr=False)
    exact: bool = True  # False after `map_split`, when `records` are those that it may hold.


@dataclass(frozen=True, kw_only=True)
class Finding:
    level: Level
    rule: str
    message: str
    stream: str
    position: int
    subject: str  # Whose story tells more. It can be empty.
    # The event that did the harm, as `STREAM@POSITION`. Empty where no one event did.
    cause: str = ""
    time: datetime | None = None  # Of the cause, or else of the last sound event at `position`.


@dataclass(frozen=True, kw_only=True)
class Change:
    """One difference between two states. None stands for what is absent."""

    stream: str
    path: str
    before: Any
    after: Any


@dataclass(frozen=True, kw_only=True)
class Interruption:
    time: datetime
    cause: str
    ranks: list[int]  # Those to blame. Empty if it was a server.
    hosts: list[str]
    seconds: float  # Its cost: until the job was as far on as before.
    batches_repeated: int
    event: str  # One that tells more, as `STREAM@POSITION`. It can be empty.


@dataclass(frozen=True, kw_only=True)
class SlowRank:
    rank: int
    host: str
    seconds: float  # That the other ranks waited for it.


@dataclass(frozen=True, kw_only=True)
class Goodput:
    """Where one job's wall time went."""

    job: str
    start: datetime
    end: datetime
    # For "useful", "repeated", "waiting_for_data", "recovery" and "start_up".
    seconds: dict[str, float]
    shares: dict[str, float] = field(init=False)  # The same, as fractions of the whole.
    interruptions: list[Interruption] = field(repr=False)
    waited_for: list[SlowRank]

    def __post_init__(self) -> None:
        whole = sum(self.seconds.values()) or 1
        shares = {purpose: round(spent / whole, 4) for purpose, spent in self.seconds.items()}
        object.__setattr__(self, "shares", shares)
