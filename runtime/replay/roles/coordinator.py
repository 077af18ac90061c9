"""Reading a coordinator's stream: attempts, their tasks, keys and barriers."""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import Message

from eventstore.status import Code
from runtime.coordination.keyspace import normalized
from runtime.coordination.state import MACHINE, Attempt, State
from runtime.replay.audit import Rules
from runtime.replay.plain import Blob
from runtime.replay.role import Edge, Role
from runtime.replay.search import Search
from runtime.replay.states import joined
from runtime.replay.stories import Telling
from runtime.replay.streams import Entry
from runtime.replay.times import clock
from runtime.replay.words import brief, counted, duration, gist, listed, named, quoted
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
            name, reason = event.id and f" ({quoted(event.id)})", gist(event.reason)
            return f"Attempt {event.number}{name} began{reason and f': {reason}'}"
        case pb.TaskRegistered():
            return f"Task {brief(event.task)} registered as incarnation {event.incarnation}"
        case pb.TaskFailed():
            extent = ", and the attempt with it" if event.spreads else ""
            return f"Task {brief(event.task)} failed{extent}: {gist(event.failure.message)}"
        case pb.TaskShutDown():
            return f"Task {brief(event.task)} shut down"
        case pb.TaskReset():
            return f"Task {brief(event.task)} was reset, and may register again"
        case pb.DevicesReported():
            return f"Task {brief(event.task)} reported {counted(len(event.devices), 'device')}"
        case pb.KeySet():
            return f"Key {quoted(event.key)} was set to {_value_text(event.value)}"
        case pb.KeyIncremented():
            return f"Key {quoted(event.key)} went up by {event.by}, to {event.total}"
        case pb.KeyDeleted():
            return f"Key {quoted(event.key)} was deleted, with all keys below it"
        case pb.BarrierOpened():
            members = _tasks(event.members) if event.members else "all tasks"
            timeout = duration(1000 * event.timeout_ms)
            return f"{_round(event)} opened for {members}, with a time-out of {timeout}"
        case pb.TaskArrived():
            barrier = quoted(event.barrier)
            return f"Task {brief(event.task)} reached round {event.counter} of barrier {barrier}"
        case pb.BarrierPassed():
            return f"{_round(event)} passed"
        case pb.BarrierFailed():
            problem = event.failure.message.partition(" failed: ")[2] or event.failure.message
            without = f" without {_tasks(event.missing)}" if event.missing else ""
            return f"{_round(event)} failed{without}: {gist(problem)}"
        case pb.AliveAsked():
            return f"Task {brief(event.task)} asked which tasks are alive"
        case pb.AliveAgreed():
            return f"The tasks agreed on who is alive: {listed(map(brief, event.alive))}"
    return None


def _round(event: pb.BarrierOpened | pb.BarrierPassed | pb.BarrierFailed) -> str:
    return f"Round {event.counter} of barrier {quoted(event.barrier)}"


def _tasks(names: Sequence[str]) -> str:
    return named("task", [brief(name) for name in names])


def _value(value: bytes) -> str | Blob:
    text = value[: _SHOWN_VALUE_BYTES + 1].decode(errors="replace")
    is_text = len(value) <= _SHOWN_VALUE_BYTES and text.isprintable() and "\ufffd" not in text
    return text if is_text else Blob(value)


def _value_text(value: bytes) -> str:
    shown = _value(value)
    return quoted(shown) if isinstance(shown, str) else f"a value of {shown}"


def _absentees(attempt: Attempt, names: Iterable[str]) -> str:
    """Each task, with what it was doing instead."""

    def describe(task: pb.Task) -> str:
        open_rounds = attempt.open_barriers.items()
        if elsewhere := next((name for name, b in open_rounds if task.name in b.arrived), None):
            return f"{brief(task.name)} (waiting at barrier {quoted(elsewhere)})"
        failure = task.failure.message and f": {gist(task.failure.message)}"
        return f"{brief(task.name)} ({_PHASES[task.phase]}{failure})"

    return named("task", [describe(attempt.tasks[name]) for name in names])


def _awaited(attempt: Attempt, name: str) -> str:
    barrier = attempt.open_barriers[name]
    missing = (
        task for task in barrier.round.members or attempt.tasks if task not in barrier.arrived
    )
    return f"{_round(barrier.round)} is still open, waiting for {_absentees(attempt, missing)}"


# Stories


def _barrier_story(telling: Telling, name: str) -> None:
    search = Search(subjects=[f"barrier:{name}"], kinds=["AttemptOpened"])
    for stream in telling.reading.of_role(MACHINE.role):
        opened = arrived = slowest = None
        failures, passed, longest = list[Entry](), 0, -1
        for entry in telling.gather(search, [stream]):
            if entry.kind == "AttemptOpened":
                if opened is not None:
                    telling.add(entry, "a new attempt discards the round that was open")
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
            telling.add(entry, routine=passed > 1 and entry.kind != "BarrierFailed")
        if slowest is not None:
            telling.conclude(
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
            telling.conclude(f"Round {entry.message.counter} failed at {clock(entry.time)}. {who}")
        if (
            arrived
            and name in (attempt := stream.replica_at(stream.end).state.attempt).open_barriers
        ):
            telling.ongoing = True
            telling.conclude(_awaited(attempt, name))


def _key_story(telling: Telling, given: str) -> None:
    key = normalized(given)
    parts = key.split("/")
    directories = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
    search = Search(subjects=[f"key:{each}" for each in directories], kinds=["AttemptOpened"])
    for stream in telling.reading.of_role(MACHINE.role):
        last, is_set, writes = None, False, 0
        for entry in telling.gather(search, [stream]):
            if entry.kind in ("KeySet", "KeyIncremented"):
                if entry.message.key == key:
                    telling.add(entry, routine=writes > 10)
                    last, is_set, writes = entry, True, writes + 1
            elif is_set or (entry.kind == "KeyDeleted" and entry.message.key == key):
                is_new_attempt = entry.kind == "AttemptOpened"
                telling.add(entry, "each attempt starts with no keys" if is_new_attempt else "")
                last, is_set = entry, False
        if last is not None:
            telling.ongoing |= is_set
            outcome = "Last" if is_set else "It is gone, since"
            telling.conclude(
                f"It was written {counted(writes, 'time')}. "
                f"{outcome} {last.place}: {last.sentence()[:-1]}"
            )


def _task_story(telling: Telling, name: str) -> None:
    if "/" not in name:
        return  # The data service's tasks are numbers.
    search = Search(subjects=[f"task:{name}"], kinds=["AttemptOpened"])
    for stream in telling.reading.of_role(MACHINE.role):
        has_begun = False
        for entry in telling.gather(search, [stream]):
            has_begun |= entry.kind != "AttemptOpened"
            if has_begun:
                telling.add(
                    entry, routine=entry.kind in ("TaskArrived", "AliveAsked", "AliveAgreed")
                )
            if entry.kind in ("TaskFailed", "BarrierFailed"):
                telling.conclude(f"At {clock(entry.time)}: {entry.sentence()[:-1]}")
        if has_begun and name in (attempt := stream.replica_at(stream.end).state.attempt).tasks:
            telling.ongoing |= attempt.tasks[name].phase == pb.Task.CONNECTED
            telling.conclude(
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


def _view(state: State) -> dict[str, Any]:
    view = joined([next(iter(MACHINE.capture(state)))])
    keys = state.attempt.keys
    view["keys"] = [{"key": key, "value": _value(keys.values[key])} for key in keys.ordered]
    view["barriers"] = [{**row.pop("round"), **row} for row in view["barriers"]]
    return view


def _barrier_label(event: Any) -> str:
    return f"barrier {brief(event.barrier)}, round {event.counter}"


def _attempt_ended(event: pb.AttemptOpened, state: State) -> list[Edge]:
    old = state.attempt
    labels = [
        f"task {brief(n)}" for n, task in old.tasks.items() if task.phase == pb.Task.CONNECTED
    ]
    labels += (_barrier_label(barrier.round) for barrier in old.open_barriers.values())
    return [Edge(label, f"ended by attempt {event.number}", True) for label in labels]


ROLE = Role(
    machine=MACHINE,
    sentence=sentence,
    stories={"barrier": _barrier_story, "key": _key_story, "task": _task_story},
    rules=[_Barriers],
    view=_view,
    edges={
        "AttemptOpened": _attempt_ended,
        "TaskRegistered": lambda event, _: [Edge(f"task {brief(event.task)}")],
        "TaskShutDown": lambda event, _: [Edge(f"task {brief(event.task)}", "shut down")],
        "TaskReset": lambda event, _: [Edge(f"task {brief(event.task)}", "reset")],
        "TaskFailed": lambda event, _: [Edge(f"task {brief(event.task)}", "failed", True)],
        "BarrierOpened": lambda event, _: [Edge(_barrier_label(event))],
        "BarrierPassed": lambda event, _: [Edge(_barrier_label(event), "passed")],
        "BarrierFailed": lambda event, _: [
            Edge(_barrier_label(event), f"failed without {_tasks(event.missing)}", True)
        ],
    },
)
