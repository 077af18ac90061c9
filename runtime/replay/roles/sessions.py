"""Reading a worker's stream: its sessions and their masters. `graphs` has the other half."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from runtime.replay.roles import graphs
from runtime.replay.roles.base import BarEdge, Role
from runtime.replay.roles.rules import AuditContext, Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import STARTED, STOPPED, Entry, Stream
from runtime.replay.text.plain import plain_snapshot
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, duration, in_quotes, named
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import worker_coordination_pb2 as coordination
from runtime.worker.state import MACHINE, WorkerState

_LIFE = ("SessionCreated", "SessionDeleted", "SessionsCollected")


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.WorkerConfigured():
            return (
                f"The worker was set up as {brief(event.defaults.worker_name)}, with "
                f"{counted(len(event.devices), 'device')} and {_cluster(len(event.defaults.peers))}"
            )
        case pb.DefaultsReset():
            name, peers = brief(event.defaults.worker_name), len(event.defaults.peers)
            return f"The worker's default session became {name}, with {_cluster(peers)}"
        case pb.SessionCreated():
            session = event.session
            by = f"by {_master(session)}" if session.master_task else "with no master"
            noun = "Isolated session" if session.isolated else "Session"
            noun = "Eager context" if session.HasField("context") else noun
            return f"{noun} {in_quotes(session.handle)} was created {by}"
        case pb.SessionUpdated():
            return (
                f"Session {in_quotes(event.handle)} now has {_cluster(len(event.peers))}: it "
                f"gained {counted(len(event.added_devices), 'device')} "
                f"and lost {len(event.removed_devices)}"
            )
        case pb.SessionDeleted() if event.idle_seconds:
            return f"Session {in_quotes(event.handle)} was {_expiry(event)}"
        case pb.SessionDeleted():
            return f"Session {in_quotes(event.handle)} was deleted"
        case pb.SessionsCollected():
            handles = named("session", [in_quotes(handle) for handle in event.handles])
            return f"The worker collected {handles}, because {_restart(event)}"
        case pb.LoggingSwitched():
            return f"Logging was switched {'on' if event.enabled else 'off'}"
        case coordination.CoordinationServiceStarted():
            return f"Session {in_quotes(event.session)} started the coordination service here"
        case coordination.CoordinationAgentStarted():
            agent = f"a coordination agent, as incarnation {event.incarnation}"
            return f"Session {in_quotes(event.session)} started {agent}"
        case coordination.CoordinationServiceStopped():
            return "The worker stopped its coordination service"
        case coordination.CoordinationAgentStopped():
            return "The worker stopped its coordination agent"
    return graphs.sentence(event, entry)


def _cluster(peers: int) -> str:
    return f"a cluster of {counted(peers, 'task')}" if peers else "no cluster"


def _master(session: pb.Session) -> str:
    return f"master {in_quotes(session.master_task)} (incarnation {session.master_incarnation})"


def _expiry(event: pb.SessionDeleted) -> str:
    return f"ended by the worker, after {event.idle_seconds:g} s with no call"


def _restart(event: pb.SessionsCollected) -> str:
    return (
        f"master {in_quotes(event.master_task)} restarted "
        f"(incarnation {event.old_incarnation} became {event.new_incarnation})"
    )


# Stories


def _session_story(story: StoryBuilder, handle: str) -> None:
    # Steps are the variables' story, and there may be gigabytes of them.
    search = Search(subjects=[f"session:{handle}"], among=set(MACHINE.kinds) - graphs.STEP_KINDS)
    is_open: dict[Stream, bool] = {}
    for entry in story.gather(search, story.view.of_role(MACHINE.role)):
        story.add(entry)
        is_open[entry.stream] = entry.kind not in ("SessionDeleted", "SessionsCollected")
        where = f"On {entry.stream.name} it was"
        if entry.kind == "SessionDeleted" and entry.message.idle_seconds:
            story.summarise(f"{where} {_expiry(entry.message)}, at {clock(entry.time)}")
        elif entry.kind == "SessionDeleted":
            story.summarise(f"{where} deleted by a caller at {clock(entry.time)}")
        elif entry.kind == "SessionsCollected":
            because = _restart(entry.message)
            story.summarise(f"{where} collected at {clock(entry.time)}, because {because}")
    for stream in (stream for stream, still in is_open.items() if still):
        story.ongoing = True
        story.summarise(f"On {stream.name} it is still open")


def _master_story(story: StoryBuilder, task: str) -> None:
    counts: Counter[str] = Counter()
    search = Search(subjects=[f"master:{task}"])
    for entry in story.gather(search, story.view.of_role(MACHINE.role)):
        story.add(entry)
        has_expired = entry.kind == "SessionDeleted" and entry.message.idle_seconds
        counts["expired" if has_expired else entry.kind] += 1
        if entry.kind == "SessionsCollected":
            lost = counted(len(entry.message.handles), "session")
            story.summarise(
                f"{entry.stream.name} learned at {clock(entry.time)} that "
                f"{_restart(entry.message)}, and collected {lost}"
            )
    story.summarise(
        f"It created {counted(counts['SessionCreated'], 'session')}, of which callers deleted "
        f"{counts['SessionDeleted']:,}"
        + (f" and {counts['expired']:,} expired" if counts["expired"] else "")
    )


def _worker_story(story: StoryBuilder, name: str) -> None:
    """By the name of its stream, or by its name in the cluster."""
    workers = story.view.of_role(MACHINE.role)
    chosen = [stream for stream in workers if stream.name == name]
    if not chosen and name.startswith("/"):
        naming = story.view.find(Search(subjects=[f"worker:{name}"]), workers)
        chosen = list(dict.fromkeys(entry.stream for entry in naming))
    kinds = {STARTED, STOPPED, "WorkerConfigured", "DefaultsReset", "VariablesWentBack", *_LIFE}
    for stream in chosen:
        starts = crashes = 0
        for entry in story.gather(Search(kinds=kinds), [stream]):
            story.add(entry, routine=entry.kind in _LIFE[:2])
            starts, crashes = starts + (entry.kind == STARTED), crashes + entry.follows_crash()
        state = stream.replica_at(stream.end).state
        story.summarise(
            f"{stream.name} started {counted(starts, 'time')}, {crashes:,} of them after a crash. "
            f"It ends with {counted(len(state.sessions), 'session')} and "
            f"{counted(len(state.graphs.variables), 'variable')}"
        )
        story.summarise_ending(stream)


# The audit


class _Leaks(Rules):
    """A session has leaked if its master has moved on elsewhere, and left it behind here."""

    kinds = _LIFE

    def __init__(self, audit: AuditContext) -> None:
        super().__init__(audit)
        self._created: dict[tuple[Stream, str], Entry] = {}

    def see(self, entry: Entry, state: WorkerState) -> None:
        event = entry.message
        if entry.kind == "SessionCreated":
            self._created[entry.stream, event.session.handle] = entry
        else:
            for handle in event.handles if entry.kind == "SessionsCollected" else [event.handle]:
                self._created.pop((entry.stream, handle), None)

    def conclude(self) -> None:
        audit = self.audit
        states: dict[Stream, WorkerState] = {s: e.state for s, e in audit.ended(MACHINE.role)}
        endings = self._endings_elsewhere(states)
        for stream, state in states.items():
            in_use = 0
            for handle, session in state.sessions.items():
                created = self._created.get((stream, handle))
                since, subject = created.time if created else 0, f"session:{handle}"
                keys = (
                    (session.master_task, handle),
                    (session.master_task, session.master_incarnation),
                )
                ends = [
                    end for key in keys if (end := endings.get(key)) and end.stream is not stream
                ]
                if end := next((end for end in ends if end.time >= since), None):
                    how = "deleted it" if end.kind == "SessionDeleted" else "came back anew"
                    message = (
                        f"Session {in_quotes(handle)} is still open here, though its master "
                        f"{in_quotes(session.master_task)} {how} at {end.place}"
                    )
                    level = audit.level_since(end.time, audit.last_time)
                    audit.add(level, "leaked-session", created or stream, message, subject, end)
                elif created and not session.master_task and audit.last_time - since > audit.grace:
                    message = (
                        f"Session {in_quotes(handle)} has been open for "
                        f"{duration(audit.last_time - since)} and has no master, so nothing will "
                        "collect it if its owner has died"
                    )
                    audit.add("note", "leaked-session", created, message, subject)
                else:
                    in_use += 1
            if in_use:
                message = f"The stream ends with {counted(in_use, 'session')} open"
                audit.add("in flight", "open-session", stream, message)

    def _endings_elsewhere(self, states: dict[Stream, WorkerState]) -> dict[tuple[str, Any], Entry]:
        """The last event that ended each open session's handle or incarnation, on any worker."""
        sessions = [
            s for state in states.values() for s in state.sessions.values() if s.master_task
        ]
        handles = {(session.master_task, session.handle) for session in sessions}
        lives = {(session.master_task, session.master_incarnation) for session in sessions}
        search = Search(
            filters={
                "SessionDeleted": lambda e: (
                    (e.master_task, e.handle) in handles and not e.idle_seconds
                ),
                "SessionsCollected": lambda e: (e.master_task, e.old_incarnation) in lives,
            }
        )
        endings: dict[tuple[str, Any], Entry] = {}
        for entry in self.audit.view.find(search, states if sessions and len(states) > 1 else ()):
            event = entry.message
            what = event.handle if entry.kind == "SessionDeleted" else event.old_incarnation
            endings[event.master_task, what] = entry
        return endings


# State and the timeline


def _plain_state(state: WorkerState) -> dict[str, Any]:
    own = plain_snapshot(part for part in MACHINE.capture(state) if not part.HasField("graphs"))
    return own | graphs.plain_state(state.graphs)


def _deleted(event: pb.SessionDeleted, state: WorkerState) -> list[BarEdge]:
    how = _expiry(event) if event.idle_seconds else "deleted"
    return [BarEdge(f"session {brief(event.handle)}", how, is_trouble=bool(event.idle_seconds))]


def _collected(event: pb.SessionsCollected, state: WorkerState) -> Iterator[BarEdge]:
    for handle in event.handles:
        yield BarEdge(f"session {brief(handle)}", f"collected: {_restart(event)}", is_trouble=True)


ROLE = Role(
    machine=MACHINE,
    sentence=sentence,
    stories={
        "session": _session_story,
        "master": _master_story,
        "worker": _worker_story,
        "variable": graphs.variable_story,
    },
    rules=[_Leaks, graphs.VariableRules],
    plain_state=_plain_state,
    edges={
        "SessionCreated": lambda event, _: [BarEdge(f"session {brief(event.session.handle)}")],
        "SessionDeleted": _deleted,
        "SessionsCollected": _collected,
    },
)
