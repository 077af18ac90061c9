"""The replay commands on a short journal and a long one."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from runtime.replay import Journal
from runtime.replay.text.times import in_utc

from ..results import Result, progress
from ..storage import scratch_folder
from .history import write_history
from .recomputing import measure_batch_of
from .timed import FULL_REPLAY, Cost, run

GROWTH = 10
MOST_MEGABYTES = 200
MOST_OF_REPLAY = 0.2
# Ten times the work cannot be told from ten times and a bit, on a machine that is shared.
MOST_GROWTH = 1.1 * GROWTH


def measure_all(events: int, rounds: int) -> Iterator[Result]:
    with scratch_folder() as folder:
        short, long = folder / "short.db", folder / "long.db"
        progress(f"Writing journals of {events // GROWTH:,} and {events:,} events")
        write_history(short, events // GROWTH)
        middle = write_history(long, events) // 2 + 1
        for name in ("log", "audit", "verify", "goodput"):
            progress(f"Timing {name}")
            few, many = _in_turns(rounds, [name, short], [name, long])
            yield Result(
                f"{name}, {events:,} events",
                "s",
                many.seconds,
                few.seconds,
                f"the same on {events // GROWTH:,}",
                at_most=MOST_GROWTH,
            )
            yield Result(f"{name}, memory", "MB", many.megabytes, at_most=MOST_MEGABYTES)
        progress("Timing state and story")
        questions = _state_questions(long) | _story_questions(long, middle)
        full, *costs = _in_turns(rounds, [FULL_REPLAY, long], *questions.values())
        for name, cost in zip(questions, costs, strict=True):
            yield Result(
                name, "s", cost.seconds, full.seconds, "a full replay", at_most=MOST_OF_REPLAY
            )
        yield measure_batch_of(folder / "loader.db", events, rounds)


def _in_turns(rounds: int, *commands: list[object]) -> list[Cost]:
    """Median times and highest peaks. Taking turns lets a busy spell slow them all."""
    costs = [[run(*command) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(c.seconds for c in column), max(c.megabytes for c in column))
        for column in zip(*costs, strict=True)
    ]


def _state_questions(path: Path) -> dict[str, list[object]]:
    """The worst position is the one just before a snapshot, and the worst time is the last."""
    with open_journal(path, read_only=True) as database:
        reader = StreamReader(database, "dispatcher")
        ends = [snapshot.head.position for snapshot in reader.snapshots()] or [
            reader.last_position()
        ]
    with Journal(path) as journal:
        (event,) = journal.events(stream="dispatcher", first=ends[-1] - 1, last=ends[-1] - 1)
    return {
        "state at a position": ["state", path, "--stream", "dispatcher", "--at", event.position],
        "state of all streams at a time": ["state", path, "--at", in_utc(event.time)],
    }


def _story_questions(path: Path, number: int) -> dict[str, list[object]]:
    subjects = {
        "a session": f"session:session-{number}",
        "a task": f"task:{number}",
        "a split": "split:7",
        "a job": "job:job-0",
        "a data worker": "worker:data-worker",
        "a key": f"key:progress/{number % 100}/worker/0",
        "a barrier": f"barrier:phase-0-of-{number % 100}",
        "a variable that 1 step in 30 writes": "variable:average",
        "a variable that every step writes": "variable:weights",
    }
    return {f"story of {name}": ["story", path, subject] for name, subject in subjects.items()}
