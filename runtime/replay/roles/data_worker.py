"""Reading a data worker's stream, and holding it against its dispatcher's."""

from collections import Counter

from google.protobuf.message import Message

from runtime.data.dispatcher.state import State as DispatcherState
from runtime.data.worker.state import MACHINE, State
from runtime.replay.results import Level
from runtime.replay.roles import bookkeeping
from runtime.replay.roles.base import BarEdge, Role
from runtime.replay.roles.data_names import DISPATCHER, TaskFacts, earliest, task_facts, worker_name
from runtime.replay.roles.dispatcher import retirement, why_moved
from runtime.replay.roles.rules import AuditContext, Rules, StreamEnd
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import STARTED, STOPPED, Entry, Stream
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, duration, first_line
from runtime.wire.pb import data_worker_events_pb2 as pb
from runtime.wire.pb.dispatcher_events_pb2 import TaskRetired


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.TaskAccepted():
            task = event.task
            return f"The worker accepted task {task.task}, of iteration {task.iteration}"
        case pb.TaskFinished():
            return f"Task {event.task} finished, and the worker owes the dispatcher a report"
        case pb.CompletionReported():
            return f"The dispatcher acknowledged the report that task {event.task} had finished"
        case pb.TaskDropped():
            return f"The worker dropped task {event.task}, which the dispatcher no longer has"
        case pb.DatasetStored():
            name, size = brief(event.definition.dataset[:12]), len(event.definition.program)
            return f"The worker stored dataset {name}, a pipeline of {counted(size, 'byte')}"
        case pb.DatasetDiscarded():
            return f"The worker discarded dataset {brief(event.dataset[:12])}"
        case pb.DispatcherChanged():
            return f"The worker dropped all of its tasks, because {first_line(event.reason)}"
    return bookkeeping.sentence(event, entry)


# Stories


def _task_story(story: StoryBuilder, name: str) -> None:
    if not (name.isascii() and name.isdecimal() and len(name) <= 20):
        return  # The coordinator's tasks have names like worker/0.
    task = int(name)
    search = Search(
        subjects=[f"task:{task}"],
        filters={"SplitsAssigned": lambda event: task in (event.task, event.moved_from_task)},
    )
    seen: dict[str, Entry] = {}
    reason = ""
    for entry in story.gather(search, story.view.of_role(DISPATCHER, MACHINE.role)):
        because = ""
        if entry.kind == "SplitsAssigned" and entry.message.moved_from_task == task:
            because = reason = reason or why_moved(entry, task_facts(entry.stream, [task])[task])
        elif entry.kind == "TaskCreated":
            story.summarise(f"It ran on {worker_name(entry.stream, entry.message.task.worker)}")
        elif entry.kind == "CompletionReported" and (finished := seen.get("TaskFinished")):
            start = story.last_start.get(entry.stream)
            if start is not None and start.position > finished.position:
                because = "the restarted worker found the report still owed in its journal"
                story.summarise(_late_report(finished, start, seen.get("TaskCompleted")))
        seen[entry.kind] = entry
        is_routine = entry.kind in ("SplitsAssigned", "SplitsReceived", "SplitDrawn")
        story.add(entry, because, routine=is_routine and not because)
    if reason:
        story.summarise(f"Its splits were moved to others, because {reason}")
    if retired := seen.get("TaskRetired"):
        story.summarise(
            f"It was retired at {clock(retired.time)}, because {retirement(retired.message)}"
        )
    elif completed := seen.get("TaskCompleted"):
        story.summarise(f"The dispatcher counted it complete at {clock(completed.time)}")
    elif seen:
        story.ongoing = True
        owed = "TaskFinished" in seen
        story.summarise(
            "It finished, but that never reached the dispatcher" if owed else "It is still open"
        )


def _late_report(finished: Entry, start: Entry, counted_at: Entry | None) -> str:
    how = "crashed" if start.follows_crash() else "stopped"
    late = f"{duration(start.time - finished.time)} later, at {start.place}"
    if counted_at is not None and counted_at.time < start.time:
        return (
            f"It finished and was reported, but {start.stream.name} {how} before it heard the "
            f"answer. It reported again after its restart, {late}"
        )
    return (
        f"It finished at {clock(finished.time)}, but {start.stream.name} {how} before reporting "
        f"that. The completion was reported only after the worker's restart, {late}"
    )


def _worker_story(story: StoryBuilder, name: str) -> None:
    """By its identity, or by the name of its stream."""
    view = story.view
    dispatchers = view.of_role(DISPATCHER)
    own = [s for s in view.of_role(MACHINE.role) if name in (s.name, s.identity)]
    identities = {stream.identity for stream in own}
    if not own and all(stream.name != name for stream in view.streams):
        # It keeps a journal of its own, or none.
        registered = [w.info for stream in dispatchers for w in earliest(stream).workers.values()]
        registered += (
            e.message.info for e in view.find(Search(kinds=["WorkerRegistered"]), dispatchers)
        )
        identities = {info.worker for info in registered if name in (info.name, info.worker)}
    if not identities:
        return
    counts: Counter[str] = Counter()
    search = Search(
        subjects=[f"worker:{identity}" for identity in identities],
        kinds=[STARTED, STOPPED, "DispatcherChanged"],
    )
    for entry in story.gather(search, [*dispatchers, *own]):
        if entry.kind in (STARTED, STOPPED) and entry.stream not in own:
            continue
        counts[entry.kind] += 1
        counts["crash"] += entry.follows_crash()
        if entry.kind == "WorkerLost":
            story.summarise(
                f"The dispatcher gave it up for lost at {clock(entry.time)}: {entry.record.cause}"
            )
        is_lost = entry.kind == "TaskRetired" and entry.message.reason
        story.add(entry, routine=entry.kind.startswith("Task") and not is_lost)
    if own:
        starts = counted(counts[STARTED], "time")
        story.summarise(f"It started {starts}, {counts['crash']:,} of them after a crash")
    story.summarise(
        f"It was given {counted(counts['TaskCreated'], 'task')}: {counts['TaskCompleted']:,} "
        f"completed and {counts['TaskRetired']:,} retired"
    )
    for stream in own:
        story.summarise_ending(stream)


# The audit


class _Agreement(Rules):
    """Each heartbeat brings the two into step. So a difference that has outlived one is a fault."""

    kinds = ("TaskAccepted", "TaskFinished", "CompletionReported", "TaskDropped")

    def __init__(self, audit: AuditContext) -> None:
        super().__init__(audit)
        self._answered: dict[Stream, Entry] = {}  # The last that came of a heartbeat.
        self._finished: dict[tuple[Stream, int], Entry] = {}

    def see(self, entry: Entry, state: State) -> None:
        if entry.record.cause == "heartbeat":
            self._answered[entry.stream] = entry
        if entry.kind == "TaskFinished":
            self._finished[entry.stream, entry.message.task] = entry
        elif entry.kind == "CompletionReported":
            self._finished.pop((entry.stream, entry.message.task), None)

    def conclude(self) -> None:
        dispatchers = {s.identity: (s, ending) for s, ending in self.audit.ended(DISPATCHER)}
        for worker, ending in self.audit.ended(MACHINE.role):
            if (stamp := ending.state.dispatcher) is None:
                continue
            if stamp.identity not in dispatchers:
                message = "Its dispatcher's history is not all here, so its tasks are not compared"
                self.audit.add("note", "unchecked", worker, message)
            elif stamp.position > (pair := dispatchers[stamp.identity])[0].end:
                message = (
                    f"The worker has seen {pair[0].name} at position {stamp.position}, but that "
                    f"stream ends at {pair[0].end}. It has lost its tail"
                )
                self.audit.add("fault", "history-lost", worker, message, f"worker:{worker.name}")
            else:
                self._compare(worker, ending.state, *pair)

    def _compare(self, worker: Stream, ours: State, dispatcher: Stream, ending: StreamEnd) -> None:
        theirs: DispatcherState = ending.state
        given = {n for n, task in theirs.tasks.items() if task.worker == worker.identity}
        stale, lacking = ours.running.keys() - given, given - {*ours.running, *ours.finished}
        facts = task_facts(dispatcher, {*stale, *lacking, *ours.unreported})

        def add(level: Level, task: int, problem: str) -> None:
            self.audit.add(
                level, "task-disagreement", worker, f"Task {task} {problem}", f"task:{task}"
            )

        for task in sorted(stale):
            ended = facts[task].ended
            if task in theirs.tasks or task > theirs.last_task:
                add("fault", task, "runs here, but the dispatcher never gave it to this worker")
            elif ended is not None and ended.kind == "TaskCompleted":
                add(
                    "fault", task, f"was counted complete at {ended.place}, but never finished here"
                )
            else:
                add(self._level(worker, ended), task, "was retired, but still runs here")
        for task in sorted(lacking):
            level = self._level(worker, facts[task].created)
            add(level, task, "was given to this worker, which has not accepted it")
        for task in sorted(given & ours.running.keys()):
            if ours.running[task].key != theirs.tasks[task].key:
                add("fault", task, "is not the task that the dispatcher has under that number")
        for task in sorted(ours.unreported):
            self._unreported(worker, task, facts[task], ending)

    def _level(self, worker: Stream, change: Entry | None) -> Level:
        """Whether the worker should have learned of a change at the dispatcher by now."""
        answered = self._answered.get(worker)
        if answered is None or (change and answered.message.seen.position < change.position):
            return "in flight"
        return self.audit.level_since(change.time, answered.time) if change else "in flight"

    def _unreported(
        self, worker: Stream, task: int, facts: TaskFacts, dispatcher: StreamEnd
    ) -> None:
        finished = self._finished.get((worker, task))
        level: Level = "in flight"
        if (ended := facts.ended) is not None and ended.kind == "TaskCompleted":
            outcome = f"the dispatcher counted it at {ended.place}, but the worker has not heard so"
        elif ended is not None and ended.message.reason == TaskRetired.WORKER_LOST:
            level, why = "fault", retirement(ended.message)
            outcome = f"the dispatcher never heard, and retired it at {ended.place} because {why}"
        else:
            if finished is not None and task in dispatcher.state.tasks:
                level = self.audit.level_since(finished.time, dispatcher.time)
            outcome = "the dispatcher has not acknowledged that"
        message = f"Task {task} finished, and {outcome}"
        self.audit.add(
            level, "unacknowledged-completion", finished or worker, message, f"task:{task}"
        )


def _all_dropped(event: pb.DispatcherChanged, state: State) -> list[BarEdge]:
    tasks = [*state.running, *state.unreported]
    return [BarEdge(f"task {task}", "dropped: the dispatcher changed", True) for task in tasks]


ROLE = Role(
    machine=MACHINE,
    sentence=sentence,
    stories={"task": _task_story, "worker": _worker_story},
    rules=[_Agreement],
    edges={
        "TaskAccepted": lambda event, _: [BarEdge(f"task {event.task.task}")],
        "CompletionReported": lambda event, _: [BarEdge(f"task {event.task}", "completed")],
        "TaskDropped": lambda event, _: [BarEdge(f"task {event.task}", "dropped")],
        "DispatcherChanged": _all_dropped,
    },
)
