"""Reading a coordinator's stream: attempts, their tasks, keys and barriers."""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import Message

from eventstore.status import Code
from runtime.coordination.keyspace import Keyspace, normalized
from runtime.coordination.state import MACHINE, Attempt, State
from runtime.replay.roles import bookkeeping, runs
from runtime.replay.roles.base import BarEdge, Role
from runtime.replay.roles.rules import Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry
from runtime.replay.text.plain import BytesSummary, plain_snapshot
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, duration, first_line, in_quotes, listed, named
from runtime.wire.pb import coordination_events_pb2 as pb

_SHOWN_VALUE_BYTES = 80
_PHASES = {
    pb.Task.ABSENT: "never registered",
    pb.Task.CONNECTED: "connected",
    pb.Task.FAILED: "failed",
    pb.Task.SHUT_DOWN: "shut down",
    pb.Task.RESET: "reset",
}


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.AttemptOpened():
            name, reason = event.id and f" ({in_quotes(event.id)})", first_line(event.reason)
            return f"Attempt {event.number}{name} began{reason and f': {reason}'}"
        case pb.TaskRegistered():
            return f"Task {brief(event.task)} registered as incarnation {event.incarnation}"
        case pb.TaskFailed():
            extent = ", and the attempt with it" if event.spreads else ""
            return f"Task {brief(event.task)} failed{extent}: {first_line(event.failure.message)}"
        case pb.TaskShutDown():
            return f"Task {brief(event.task)} shut down"
        case pb.TaskReset():
            return f"Task {brief(event.task)} was reset, and may register again"
        case pb.DevicesReported():
            return f"Task {brief(event.task)} reported {counted(len(event.devices), 'device')}"
        case pb.KeySet():
            return f"Key {_key(event)} was set to {_value_text(event.value)}"
        case pb.KeyIncremented():
            return f"Key {_key(event)} went up by {event.by}, to {event.total}"
        case pb.KeyAppended():
            return f"Key {_key(event)} grew by {_value_text(event.value)}"
        case pb.KeyDeleted():
            return f"Key {_key(event)} was deleted" + ", with all keys below it" * (not event.run)
        case pb.QueuePushed():
            return f"Queue {_key(event)} was given {_value_text(event.value)}"
        case pb.QueuePopped():
            return f"Queue {_key(event)} gave up its oldest value"
        case pb.BarrierOpened():
            members = _tasks(event.members) if event.members else "all tasks"
            timeout = duration(1000 * event.timeout_ms)
            return f"{_round(event)} opened for {members}, with a time-out of {timeout}"
        case pb.TaskArrived():
            barrier = in_quotes(event.barrier)
            return f"Task {brief(event.task)} reached round {event.counter} of barrier {barrier}"
        case pb.BarrierPassed():
            return f"{_round(event)} passed"
        case pb.BarrierFailed():
            problem = event.failure.message.partition(" failed: ")[2] or event.failure.message
            without = f" without {_tasks(event.missing)}" if event.missing else ""
            return f"{_round(event)} failed{without}: {first_line(problem)}"
        case pb.AliveAsked():
            return f"Task {brief(event.task)} asked which tasks are alive"
        case pb.AliveAgreed():
            return f"The tasks agreed on who is alive: {listed(map(brief, event.alive))}"
    return runs.sentence(event) or bookkeeping.sentence(event, entry)


def _key(event: Any) -> str:
    return in_quotes(event.key) + (f" of run {in_quotes(event.run)}" if event.run else "")


def _round(event: pb.BarrierOpened | pb.BarrierPassed | pb.BarrierFailed) -> str:
    return f"Round {event.counter} of barrier {in_quotes(event.barrier)}"


def _tasks(names: Sequence[str]) -> str:
    return named("task", [brief(name) for name in names])


def _value(value: bytes) -> str | BytesSummary:
    text = value[: _SHOWN_VALUE_BYTES + 1].decode(errors="replace")
    is_text = len(value) <= _SHOWN_VALUE_BYTES and text.isprintable() and "\ufffd" not in text
    return text if is_text else BytesSummary(value)


def _value_text(value: bytes) -> str:
    shown = _value(value)
    return in_quotes(shown) if isinstance(shown, str) else f"a value of {shown}"


def _absentees(attempt: Attempt, names: Iterable[str]) -> str:
    """Each task, with what it was doing instead."""

    def describe(task: pb.Task) -> str:
        open_rounds = attempt.open_barriers.items()
        if elsewhere := next((name for name, b in open_rounds if task.name in b.arrived), None):
            return f"{brief(task.name)} (waiting at barrier {in_quotes(elsewhere)})"
        failure = task.failure.message and f": {first_line(task.failure.message)}"
        return f"{brief(task.name)} ({_PHASES[task.phase]}{failure})"

    return named("task", [describe(attempt.tasks[name]) for name in names])


def _awaited(attempt: Attempt, name: str) -> str:
    barrier = attempt.open_barriers[name]
    missing = (
        task for task in barrier.round.members or attempt.tasks if task not in barrier.arrived
    )
    return f"{_round(barrier.round)} is still open, waiting for {_absentees(attempt, missing)}"


# Stories


def _barrier_story(story: StoryBuilder, name: str) -> None:
    search = Search(subjects=[f"barrier:{name}"], kinds=["AttemptOpened"])
    for stream in story.view.of_role(MACHINE.role):
        opened = arrived = slowest = None
        failures, passed, longest = list[Entry](), 0, -1
        for entry in story.gather(search, [stream]):
            if entry.kind == "AttemptOpened":
                if opened is not None:
                    story.add(entry, "a new attempt discards the round that was open")
                opened = None
                continue
            if entry.kind == "BarrierOpened":
                opened = entry
            elif entry.kind == "TaskArrived":
                arrived = entry
            elif entry.kind == "BarrierFailed":
                opened, failures = None, [*failures[-2:], entry]
            else:
                if opened and arrived and entry.time - opened.time > longest:
                    longest, slowest = entry.time - opened.time, arrived
                opened, passed = None, passed + 1
            story.add(entry, routine=passed > 1 and entry.kind != "BarrierFailed")
        if slowest is not None:
            story.summarise(
                f"{counted(passed, 'round')} passed. The longest wait, of {duration(longest)}, was "
                f"for task {brief(slowest.message.task)} in round {slowest.message.counter}"
            )
        for entry in failures:
            attempt = stream.replica_at(entry.position).state.attempt
            missing = entry.message.missing
            who = (
                f"It was never reached by {_absentees(attempt, missing)}"
                if missing
                else entry.sentence()[:-1]
            )
            story.summarise(f"Round {entry.message.counter} failed at {clock(entry.time)}. {who}")
        if (
            arrived
            and name in (attempt := stream.replica_at(stream.end).state.attempt).open_barriers
        ):
            story.ongoing = True
            story.summarise(_awaited(attempt, name))


def _key_story(story: StoryBuilder, given: str) -> None:
    key = normalized(given)
    parts = key.split("/")
    directories = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
    search = Search(subjects=[f"key:{each}" for each in directories], kinds=["AttemptOpened"])
    for stream in story.view.of_role(MACHINE.role):
        last, is_set, writes = None, False, 0
        for entry in story.gather(search, [stream]):
            if entry.kind in ("QueuePushed", "QueuePopped"):
                if entry.message.key == key:
                    story.add(entry, routine=True)
            elif entry.kind in ("KeySet", "KeyIncremented", "KeyAppended"):
                if entry.message.key == key:
                    story.add(entry, routine=writes > 10)
                    last, is_set, writes = entry, True, writes + 1
            elif is_set or (entry.kind == "KeyDeleted" and entry.message.key == key):
                is_new_attempt = entry.kind == "AttemptOpened"
                story.add(entry, "each attempt starts with no keys" if is_new_attempt else "")
                last, is_set = entry, False
        if last is not None:
            story.ongoing |= is_set
            outcome = "Last" if is_set else "It is gone, since"
            story.summarise(
                f"It was written {counted(writes, 'time')}. "
                f"{outcome} {last.place}: {last.sentence()[:-1]}"
            )


def _task_story(story: StoryBuilder, name: str) -> None:
    if "/" not in name:
        return  # The data service's tasks are numbers.
    search = Search(subjects=[f"task:{name}"], kinds=["AttemptOpened"])
    for stream in story.view.of_role(MACHINE.role):
        has_begun = False
        for entry in story.gather(search, [stream]):
            has_begun |= entry.kind != "AttemptOpened"
            if has_begun:
                story.add(entry, routine=entry.kind in ("TaskArrived", "AliveAsked", "AliveAgreed"))
            if entry.kind in ("TaskFailed", "BarrierFailed"):
                story.summarise(f"At {clock(entry.time)}: {entry.sentence()[:-1]}")
        if has_begun and name in (attempt := stream.replica_at(stream.end).state.attempt).tasks:
            story.ongoing |= attempt.tasks[name].phase == pb.Task.CONNECTED
            story.summarise(
                f"Attempt {attempt.opened.number} ends with {_absentees(attempt, [name])}"
            )


# The audit


class _Barriers(Rules):
    kinds = ("BarrierFailed", "TaskFailed", "AttemptOpened")

    def see(self, entry: Entry, state: State) -> None:
        event, add = entry.message, self.audit.add
        if entry.kind == "TaskFailed":
            add("note", "task-failed", entry, entry.sentence(), f"task:{event.task}")
        elif entry.kind == "AttemptOpened":
            for name in state.attempt.open_barriers:
                message = f"{_awaited(state.attempt, name)}, as a new attempt discards it"
                add("note", "open-barrier", entry, message, f"barrier:{name}")
        elif event.failure.code == Code.CANCELLED:
            add("note", "failed-barrier", entry, entry.sentence(), f"barrier:{event.barrier}")
        else:
            add("fault", "failed-barrier", entry, entry.sentence(), f"barrier:{event.barrier}")

    def conclude(self) -> None:
        for stream, ending in self.audit.ended(MACHINE.role):
            attempt: Attempt = ending.state.attempt
            for name, barrier in attempt.open_barriers.items():
                level = self.audit.level_since(barrier.round.deadline, self.audit.last_time)
                message = _awaited(attempt, name) + ", past its deadline" * (level == "fault")
                self.audit.add(level, "open-barrier", stream, message, f"barrier:{name}")


# State and the timeline


def _plain_state(state: State) -> dict[str, Any]:
    shown = plain_snapshot([next(iter(MACHINE.capture(state)))])
    shown["keys"], shown["queued"] = _plain_store(state.attempt.keys)
    for row, run in zip(shown["runs"], state.runs.open.values(), strict=True):
        row.update(row.pop("opened") | {"round": run.round})
        row["keys"], row["queued"] = _plain_store(run.keys)
    del shown["keys_of_run"]
    shown["barriers"] = [{**row.pop("round"), **row} for row in shown["barriers"]]
    return shown


def _plain_store(keys: Keyspace) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    return (
        [{"key": key, "value": _value(keys.values[key])} for key in keys.ordered],
        [{"key": key, "values": len(queue)} for key, queue in sorted(keys.queues.items())],
    )


def _barrier_label(event: Any) -> str:
    return f"barrier {brief(event.barrier)}, round {event.counter}"


def _attempt_ended(event: pb.AttemptOpened, state: State) -> list[BarEdge]:
    old = state.attempt
    labels = [
        f"task {brief(n)}" for n, task in old.tasks.items() if task.phase == pb.Task.CONNECTED
    ]
    labels += (_barrier_label(barrier.round) for barrier in old.open_barriers.values())
    return [BarEdge(label, f"ended by attempt {event.number}", True) for label in labels]


ROLE = Role(
    machine=MACHINE,
    sentence=sentence,
    stories={"barrier": _barrier_story, "key": _key_story, "task": _task_story, "run": runs.story},
    rules=[_Barriers, runs.Losses],
    plain_state=_plain_state,
    edges={
        **runs.EDGES,
        "AttemptOpened": _attempt_ended,
        "TaskRegistered": lambda event, _: [BarEdge(f"task {brief(event.task)}")],
        "TaskShutDown": lambda event, _: [BarEdge(f"task {brief(event.task)}", "shut down")],
        "TaskReset": lambda event, _: [BarEdge(f"task {brief(event.task)}", "reset")],
        "TaskFailed": lambda event, _: [BarEdge(f"task {brief(event.task)}", "failed", True)],
        "BarrierOpened": lambda event, _: [BarEdge(_barrier_label(event))],
        "BarrierPassed": lambda event, _: [BarEdge(_barrier_label(event), "passed")],
        "BarrierFailed": lambda event, _: [
            BarEdge(_barrier_label(event), f"failed without {_tasks(event.missing)}", True)
        ],
    },
)
