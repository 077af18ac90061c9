"""What a coordinator knows, and how each event changes it.

An attempt is one run of the job, and holds all of its tasks, keys and barriers. When the next one
opens, only enough is kept to refuse the last one's calls.

    ABSENT ─► CONNECTED ─► SHUT_DOWN
                 ▲  │
                 │  └────► FAILED        Any phase can be RESET, after which the task may register
                 └──────────┘            again. So may a recoverable one, from any phase.

A barrier is a series of rounds, of which only the latest can be open. Registering together,
exchanging devices and shutting down together are barriers too, under names that users cannot take.

Beside the attempt, and apart from it, are the runs of torchrun: see `runs`.
"""

import itertools
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from eventstore.machine import Machine
from runtime.coordination import runs
from runtime.coordination.keyspace import Keyspace
from runtime.coordination.runs import Runs
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.coordination_pb2 import Config

# Replay must forget what the live process forgot, so these are part of the journal format.
REMEMBERED_INCARNATIONS = 65_536
REMEMBERED_ATTEMPT_IDS = 4096
REMEMBERED_BARRIERS = 16_384
REMEMBERED_ROUNDS = 64
REMEMBERED_ALIVE_CALLS = 65_536

RESERVED = "perdure::"
REGISTRATION, DEVICES, SHUTDOWN = (RESERVED + n for n in ("registration", "devices", "shutdown"))

_KEYS_PER_PART = 1024
_BYTES_PER_PART = 1 << 20

Members = tuple[str, ...]  # In order of job and index. Empty for all of them.


@dataclass
class Barrier:
    round: pb.BarrierOpened  # The latest.
    members: frozenset[str] | None  # None if it was cancelled before its first use.
    arrived: set[str] = field(default_factory=set)  # While the round is open.
    failures: dict[int, pb.BarrierFailed] = field(default_factory=dict)  # Of recent rounds.
    rejoined: dict[str, pb.TaskArrived] = field(default_factory=dict)


@dataclass
class Attempt:
    opened: pb.AttemptOpened
    tasks: dict[str, pb.Task]
    version: int = 1  # Of the tasks' phases. A watcher who has seen none sends 0 or -1.
    failures: dict[str, pb.TaskFailed] = field(default_factory=dict)  # Those that spread, in order.
    keys: Keyspace = field(default_factory=Keyspace)
    open_barriers: dict[str, Barrier] = field(default_factory=dict)
    ended_barriers: OrderedDict[str, Barrier] = field(default_factory=OrderedDict)
    forgot_barriers: bool = False
    alive_asked: dict[Members, dict[str, int]] = field(default_factory=dict)  # Each task's call.
    alive_agreed: deque[pb.AliveAgreed] = field(default_factory=deque)
    alive_answers: dict[int, pb.AliveAgreed] = field(default_factory=dict)  # The same, by call.

    @property
    def config(self) -> Config:
        return self.opened.config

    @property
    def failure(self) -> pb.Failure | None:
        return next((event.failure for event in self.failures.values()), None)

    def barrier(self, name: str) -> Barrier | None:
        return self.open_barriers.get(name) or self.ended_barriers.get(name)

    def members_of(self, barrier: Barrier) -> Collection[str]:
        return barrier.members or self.tasks


@dataclass
class State:
    attempt: Attempt = field(default_factory=lambda: new_attempt(pb.AttemptOpened()))
    # The attempt that each took part in, oldest first.
    retired_incarnations: OrderedDict[int, int] = field(default_factory=OrderedDict)
    retired_ids: OrderedDict[str, None] = field(default_factory=OrderedDict)
    # A new run may start before the last task of the old one has heard that it shut down.
    previous_service_incarnation: int = 0
    previous_shut_down: frozenset[str] = frozenset()
    runs: Runs = field(default_factory=Runs)

    def keys_of(self, run: str) -> Keyspace:
        return self.runs.open[run].keys if run else self.attempt.keys


def new_attempt(opened: pb.AttemptOpened) -> Attempt:
    tasks = {}
    for job in opened.config.jobs:
        recoverable = job.name in opened.config.recoverable_jobs
        for index in job.indices or range(job.tasks):
            name = f"{job.name}/{index}"
            tasks[name] = pb.Task(name=name, recoverable=recoverable)
    return Attempt(opened, tasks)


def _remember(table: OrderedDict[Any, Any], key: object, value: object, limit: int) -> None:
    table[key] = value
    if len(table) > limit:
        table.popitem(last=False)


# Snapshots


def _capture(state: State) -> Iterator[pb.CoordinatorSnapshot]:
    attempt = state.attempt
    part = pb.CoordinatorSnapshot(
        attempt=attempt.opened,
        version=attempt.version,
        tasks=attempt.tasks.values(),
        failures=attempt.failures.values(),
        forgot_barriers=attempt.forgot_barriers,
        alive_agreed=attempt.alive_agreed,
        retired_ids=state.retired_ids,
        previous_service_incarnation=state.previous_service_incarnation,
        previous_shut_down=sorted(state.previous_shut_down),
        runs=map(runs.captured, state.runs.open.values()),
        collected_runs=state.runs.collected.values(),
    )
    for name, barrier in (attempt.ended_barriers | attempt.open_barriers).items():
        part.barriers.add(
            round=barrier.round,
            open=name in attempt.open_barriers,
            members_known=barrier.members is not None,
            arrived=sorted(barrier.arrived),
            failures=barrier.failures.values(),
            rejoined=barrier.rejoined.values(),
        )
    for members, calls in attempt.alive_asked.items():
        for task, call in calls.items():
            part.alive_asked.add(members=members, task=task, call=call)
    for incarnation, number in state.retired_incarnations.items():
        part.retired_incarnations.add(incarnation=incarnation, attempt=number)
    stores = [_capture_keys(run, state.keys_of(run)) for run in ("", *state.runs.open)]
    return itertools.chain([part], *stores)


def _capture_keys(run: str, keys: Keyspace) -> Iterator[pb.CoordinatorSnapshot]:
    """Values never change, so they are copied only as the parts are consumed."""
    ordered, values = keys.ordered.copy(), keys.values.copy()
    queued = [(key, value) for key in sorted(keys.queues) for value in keys.queues[key]]
    entries = ((key, values[key]) for key in ordered)
    return itertools.chain(_in_parts(run, "keys", entries), _in_parts(run, "queued", queued))


def _in_parts(
    run: str, table: str, entries: Iterable[tuple[str, bytes]]
) -> Iterator[pb.CoordinatorSnapshot]:
    part, size = pb.CoordinatorSnapshot(keys_of_run=run), 0
    for key, value in entries:
        getattr(part, table).add(key=key, value=value)
        size += len(value)
        if len(getattr(part, table)) == _KEYS_PER_PART or size > _BYTES_PER_PART:
            yield part
            part, size = pb.CoordinatorSnapshot(keys_of_run=run), 0
    if getattr(part, table):
        yield part


def _restore(parts: Iterator[pb.CoordinatorSnapshot]) -> State:
    part = next(parts)
    attempt = Attempt(part.attempt, {task.name: task for task in part.tasks}, part.version)
    attempt.failures = {event.task: event for event in part.failures}
    attempt.forgot_barriers = part.forgot_barriers
    state = State(
        attempt,
        OrderedDict((each.incarnation, each.attempt) for each in part.retired_incarnations),
        OrderedDict.fromkeys(part.retired_ids),
        part.previous_service_incarnation,
        frozenset(part.previous_shut_down),
        runs.restored(part.runs, part.collected_runs),
    )
    for stored in part.barriers:
        table = attempt.open_barriers if stored.open else attempt.ended_barriers
        table[stored.round.barrier] = Barrier(
            stored.round,
            frozenset(stored.round.members) if stored.members_known else None,
            set(stored.arrived),
            {event.counter: event for event in stored.failures},
            {event.task: event for event in stored.rejoined},
        )
    for asked in part.alive_asked:
        _alive_asked(state, asked)
    for agreed in part.alive_agreed:
        _keep_answer(attempt, agreed)
    for later in parts:
        keys = state.keys_of(later.keys_of_run)
        for entry in later.keys:
            keys.set(entry.key, entry.value)
        for entry in later.queued:
            keys.push(entry.key, entry.value)
    return state


MACHINE = Machine("coordinator", State, pb.CoordinatorSnapshot, _capture, _restore)


def _about_task(event: Any) -> list[str]:
    return [f"task:{event.task}"]


def _about_key(event: Any) -> list[str]:
    return [f"store:{event.run}" if event.run else f"key:{event.key}"]


def _about_barrier(event: Any) -> list[str]:
    return [f"barrier:{event.barrier}"]


# Attempts and tasks


@MACHINE.applies(pb.AttemptOpened, lambda e: [f"attempt:{e.id or e.number}"])
def _attempt_opened(state: State, event: pb.AttemptOpened) -> None:
    old = state.attempt
    for task in old.tasks.values():
        _retire(state, task)
    if old.opened.id:
        _remember(state.retired_ids, old.opened.id, None, REMEMBERED_ATTEMPT_IDS)
    state.previous_service_incarnation = old.opened.service_incarnation
    state.previous_shut_down = frozenset(
        name for name, task in old.tasks.items() if task.phase == pb.Task.SHUT_DOWN
    )
    state.attempt = new_attempt(event)


def _retire(state: State, task: pb.Task) -> None:
    if task.lives:
        number = state.attempt.opened.number
        _remember(state.retired_incarnations, task.incarnation, number, REMEMBERED_INCARNATIONS)


@MACHINE.applies(pb.TaskRegistered, _about_task)
def _task_registered(state: State, event: pb.TaskRegistered) -> None:
    task = _enter(state.attempt, event.task, pb.Task.CONNECTED)
    if not task.lives or task.incarnation != event.incarnation:
        _retire(state, task)
        task.lives += 1
    task.incarnation, task.recoverable = event.incarnation, event.recoverable
    _forgive(state.attempt, task)


@MACHINE.applies(pb.TaskFailed, _about_task)
def _task_failed(state: State, event: pb.TaskFailed) -> None:
    _enter(state.attempt, event.task, pb.Task.FAILED).failure.CopyFrom(event.failure)
    if event.spreads:
        state.attempt.failures.setdefault(event.task, event)


@MACHINE.applies(pb.TaskShutDown, _about_task)
def _task_shut_down(state: State, event: pb.TaskShutDown) -> None:
    _enter(state.attempt, event.task, pb.Task.SHUT_DOWN).left_at = event.time


@MACHINE.applies(pb.TaskReset, _about_task)
def _task_reset(state: State, event: pb.TaskReset) -> None:
    task = _enter(state.attempt, event.task, pb.Task.RESET)
    task.left_at = event.time
    _forgive(state.attempt, task)


def _enter(attempt: Attempt, name: str, phase: pb.Task.Phase) -> pb.Task:
    """Whatever the new phase, nothing waits any longer on behalf of the process that was there."""
    for barrier in attempt.open_barriers.values():
        barrier.arrived.discard(name)
    for members, calls in list(attempt.alive_asked.items()):
        calls.pop(name, None)
        if not calls:
            del attempt.alive_asked[members]
    attempt.version += 1
    attempt.tasks[name].phase = phase
    return attempt.tasks[name]


def _forgive(attempt: Attempt, task: pb.Task) -> None:
    """Once no failure is left, the steps that one spoiled can be taken again."""
    task.ClearField("failure")
    if attempt.failures.pop(task.name, None) is not None and not attempt.failures:
        for name in (REGISTRATION, DEVICES, SHUTDOWN):
            if name in attempt.ended_barriers and attempt.ended_barriers[name].failures:
                del attempt.ended_barriers[name]


@MACHINE.applies(pb.DevicesReported, _about_task)
def _devices_reported(state: State, event: pb.DevicesReported) -> None:
    state.attempt.tasks[event.task].devices[:] = event.devices


# Keys


@MACHINE.applies(pb.KeySet, _about_key)
def _key_set(state: State, event: pb.KeySet) -> None:
    state.keys_of(event.run).set(event.key, event.value)


@MACHINE.applies(pb.KeyIncremented, _about_key)
def _key_incremented(state: State, event: pb.KeyIncremented) -> None:
    state.keys_of(event.run).set(event.key, b"%d" % event.total)


@MACHINE.applies(pb.KeyAppended, _about_key)
def _key_appended(state: State, event: pb.KeyAppended) -> None:
    keys = state.keys_of(event.run)
    keys.set(event.key, keys.values.get(event.key, b"") + event.value)


@MACHINE.applies(pb.KeyDeleted, _about_key)
def _key_deleted(state: State, event: pb.KeyDeleted) -> None:
    if event.run:
        state.keys_of(event.run).discard(event.key)
    else:
        state.attempt.keys.delete(event.key)


@MACHINE.applies(pb.QueuePushed, _about_key)
def _queue_pushed(state: State, event: pb.QueuePushed) -> None:
    state.keys_of(event.run).push(event.key, event.value)


@MACHINE.applies(pb.QueuePopped, _about_key)
def _queue_popped(state: State, event: pb.QueuePopped) -> None:
    state.keys_of(event.run).pop(event.key)


# Runs


def _run_changed(state: State, event: Any) -> None:
    runs.apply(state.runs, event)


def _about_run(event: Any) -> list[str]:
    return [f"run:{event.run}"]


for _kind in runs.KINDS:
    MACHINE.applies(_kind, _about_run)(_run_changed)
for _note in runs.NOTES:
    MACHINE.notes(_note, _about_run)


# Barriers


@MACHINE.applies(pb.BarrierOpened, _about_barrier)
def _barrier_opened(state: State, event: pb.BarrierOpened) -> None:
    barrier = state.attempt.ended_barriers.pop(event.barrier, None) or Barrier(event, None)
    barrier.round, barrier.members = event, frozenset(event.members)
    barrier.failures.pop(event.counter - REMEMBERED_ROUNDS, None)
    state.attempt.open_barriers[event.barrier] = barrier


@MACHINE.applies(pb.TaskArrived, lambda e: _about_barrier(e) + _about_task(e))
def _task_arrived(state: State, event: pb.TaskArrived) -> None:
    barrier = state.attempt.open_barriers[event.barrier]
    barrier.arrived.add(event.task)
    if event.rejoin_token:
        barrier.rejoined[event.task] = event


@MACHINE.applies(pb.BarrierPassed, _about_barrier)
def _barrier_passed(state: State, event: pb.BarrierPassed) -> None:
    _end_round(state.attempt, event.barrier)


@MACHINE.applies(pb.BarrierFailed, lambda e: _about_barrier(e) + [f"task:{t}" for t in e.missing])
def _barrier_failed(state: State, event: pb.BarrierFailed) -> None:
    # The lists can be long, and only a reader of the journal needs them.
    kept = pb.BarrierFailed(counter=event.counter, failure=event.failure)
    _end_round(state.attempt, event.barrier).failures[event.counter] = kept


def _end_round(attempt: Attempt, name: str) -> Barrier:
    barrier = attempt.open_barriers.pop(name, None) or Barrier(pb.BarrierOpened(barrier=name), None)
    barrier.arrived.clear()
    attempt.ended_barriers[name] = barrier
    if len(attempt.ended_barriers) > REMEMBERED_BARRIERS:
        oldest = next(each for each in attempt.ended_barriers if not each.startswith(RESERVED))
        del attempt.ended_barriers[oldest]
        attempt.forgot_barriers = True
    return barrier


# Agreeing on who is alive


@MACHINE.applies(pb.AliveAsked, _about_task)
def _alive_asked(state: State, event: pb.AliveAsked) -> None:
    state.attempt.alive_asked.setdefault(tuple(event.members), {})[event.task] = event.call


@MACHINE.applies(pb.AliveAgreed, lambda e: [f"task:{task}" for task in e.alive])
def _alive_agreed(state: State, event: pb.AliveAgreed) -> None:
    del state.attempt.alive_asked[tuple(event.members)]
    _keep_answer(state.attempt, event)


def _keep_answer(attempt: Attempt, event: pb.AliveAgreed) -> None:
    attempt.alive_agreed.append(event)
    attempt.alive_answers.update(dict.fromkeys(event.calls, event))
    while len(attempt.alive_answers) > REMEMBERED_ALIVE_CALLS and len(attempt.alive_agreed) > 1:
        for call in attempt.alive_agreed.popleft().calls:
            attempt.alive_answers.pop(call, None)
