"""Reading the half of a worker's stream that holds graphs, steps and variables."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from runtime.graphs.state import GraphState, capture
from runtime.graphs.variables.tables import HELD, Name
from runtime.replay.roles import bookkeeping
from runtime.replay.roles.rules import AuditContext, Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.roles.variable_health import WRITE_KINDS, Health, WriteReader, spoiling_writes
from runtime.replay.roles.write_columns import are_finite_updates, is_plainly_finite
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, Stream
from runtime.replay.text.plain import TensorSummary, plain_snapshot, summary_of
from runtime.replay.text.times import clock
from runtime.replay.text.words import brief, counted, first_line, in_quotes, listed, named
from runtime.wire.pb import graphs_journal_pb2 as pb

STEP_KINDS = frozenset(["StepCommitted", "PartialRunFed", "HandleOpened", "HandlesReleased"])
WORKER = "worker"
_SHOWN_WRITES = 3
_SESSION_ENDINGS = ("SessionDeleted", "SessionsCollected")


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.GraphRegistered() if event.function:
            name, session = in_quotes(event.function), _session(event.session)
            return f"Function {name} was registered in {session}, as graph {brief(event.graph)}"
        case pb.GraphRegistered():
            nodes, session = counted(event.nodes, "node"), _session(event.session)
            return f"Graph {brief(event.graph)}, of {nodes}, was registered in {session}"
        case pb.GraphDeregistered():
            return f"Graph {brief(event.graph)} of {_session(event.session)} was deregistered"
        case pb.PhasesFound():
            waits = counted(len(event.phases), "point")
            return f"Graph {brief(event.graph)} was found to commit at {waits} before its end"
        case pb.ValueStaged():
            return (
                f"Bytes {event.offset:,} to {event.offset + len(event.data):,} of a value of "
                f"{event.size:,} were stored ahead of its write"
            )
        case pb.StepCommitted():
            return f"{_step(event.step)} wrote {_writes(event.writes)}"
        case pb.VariableReinitialised():
            return (
                f"Variable {in_quotes(label(Name.of(event.variable)))} was initialised again by "
                f"{_session(event.session)}, which discarded "
                f"{counted(event.updates_lost, 'update')}"
            )
        case pb.VariablesCleared():
            names = [in_quotes(label(Name.of(variable))) for variable in event.variables]
            return f"A reset cleared {named('variable', names)}"
        case pb.HandleOpened():
            name = in_quotes(label(Name.of(event.resource.variable)))
            return f"Handle {brief(event.handle)} was opened on variable {name}"
        case pb.HandlesReleased():
            names = [in_quotes(label(Name.of(variable))) for variable in event.variables]
            freed = listed(names) if names else "nothing"
            return (
                f"The caller of {_session(event.session)} let go of a handle, which freed {freed}"
            )
        case pb.SavingDeferred():
            return (
                f"Variables began to run ahead of the journal, by up to {event.every_seconds:g} s"
            )
        case pb.VariablesSaved():
            return f"A save of {counted(event.commits, 'commit')} wrote {_writes(event.writes)}"
        case pb.VariablesWentBack():
            return (
                f"Variables went back to their values of {clock(event.to)}, because the worker "
                f"died while saving only every {event.every_seconds:g} s"
            )
        case pb.PartialRunFed():
            feeds = counted(len(event.feeds), "value")
            return f"Partial run {event.step_id} of {_session(event.session)} was fed {feeds}"
        case pb.PartialRunEnded():
            outcome = f"failed: {first_line(event.failure)}" if event.failure else "ran to its end"
            return f"Partial run {event.step.step_id} of {_session(event.step.session)} {outcome}"
    return bookkeeping.sentence(event, entry)


def label(name: Name) -> str:
    """`NAME`, with `CONTAINER::` before it and `@SESSION` after it where it has those."""
    container, owner = name.container and f"{name.container}::", name.session and f"@{name.session}"
    return container + name.name + owner


def _session(handle: str) -> str:
    return f"session {in_quotes(handle)}" if handle else "the default session"


def _step(step: pb.StepRecord) -> str:
    return f"Step {step.step_id} of {_session(step.session)}"


def _writes(writes: Sequence[pb.Write]) -> str:
    shown = [
        f"{'rows of ' * write.HasField('rows')}{in_quotes(label(Name.of(write.variable)))} "
        f"{_written_value(write)}"
        for write in writes[:_SHOWN_WRITES]
    ]
    return listed(shown + [""] * (len(writes) - len(shown)), _SHOWN_WRITES) if shown else "nothing"


def _written_value(write: pb.Write) -> str:
    if write.HasField("copy_of"):
        return f"as a copy of {in_quotes(label(Name.of(write.copy_of)))}"
    return brief(summary_of(write.value))


# Values


def plain_state(state: GraphState) -> dict[str, Any]:
    rest = plain_snapshot(capture(dataclasses.replace(state, variables={}, staged={})))
    for internal in ("pieces", "staged", "spent_requests"):
        del rest[internal]
    rest["graphs"] = [
        {"graph": graph["registered"]["graph"], **graph["registered"]} for graph in rest["graphs"]
    ]
    variables = [
        {"variable": label(name), "updates": table.updates, "value": TensorSummary.of(table.array)}
        for name, table in state.variables.items()
    ]
    return rest | {"variables": variables}


# The story


@dataclasses.dataclass
class _History:
    """One variable on one worker."""

    last: Entry | None = None
    updates: int = 0
    ending: str = ""
    health: Health = dataclasses.field(default_factory=Health)


class _VariableStory:
    def __init__(self, story: StoryBuilder, name: str) -> None:
        self._story = story
        self._name = name
        self._may_be_non_finite = False
        self._histories: dict[tuple[Stream, Name], _History] = defaultdict(_History)
        self._readers: dict[Stream, WriteReader] = defaultdict(WriteReader)

    def tell(self) -> None:
        search = Search(
            subjects=[f"variable:{self._name}"],
            kinds=["ValueStaged", "VariablesWentBack"],
            routine=dict.fromkeys(WRITE_KINDS, self._is_routine),
            all_routine={"StepCommitted": self._are_routine},
        )
        workers = self._story.view.of_role(WORKER)
        for stream in (stream for stream in workers if stream.first):
            with self._story.view.deferring_problems():
                self._inherit(stream)
        for entry in self._story.gather(search, workers):
            self._see(entry)
        for (stream, name), history in self._histories.items():
            if history.last is None:
                continue
            if name.session and not history.ending:
                ends = Search(subjects=[f"session:{name.session}"], among=_SESSION_ENDINGS)
                if end := next(stream.find(ends, after=history.last.position), None):
                    self._story.add(end, "an isolated session takes its variables with it")
                    history.ending = f"It went with its session at {end.place}"
            self._story.ongoing |= not history.ending
            self._story.summarise(
                f"{in_quotes(label(name))} on {stream.name} was last written at "
                f"{history.last.place}, after {counted(history.updates, 'update')}. "
                + (history.ending or f"Its value is {history.health}")
            )

    def _inherit(self, stream: Stream) -> None:
        """What went wrong in pruned history still shows in the value."""
        for name, table in stream.earliest_state.graphs.variables.items():
            if name.name == self._name and (
                change := self._histories[stream, name].health.write(None, table.array)
            ):
                self._may_be_non_finite = True
                self._story.summarise(
                    f"It had already {change} by {stream.name}@{stream.first}, in history that "
                    "was pruned"
                )

    def _is_routine(self, event: pb.StepCommitted | pb.VariablesSaved) -> bool:
        """Whether it is an update that surely wrote only finite numbers. It errs towards no."""
        is_routine = False
        for write in event.writes:
            if (variable := write.variable).name == self._name:
                is_routine = is_plainly_finite(write.value.dtype, write.value.tensor_content)
                self._may_be_non_finite |= not is_routine
                is_shared = not (variable.session or variable.container)
                # Once rows may be spoiled, any write of some rows may be the one that heals them.
                may_heal = self._may_be_non_finite and write.HasField("rows")
                if not (write.updates and is_shared) or may_heal:
                    return False
        return is_routine

    def _are_routine(self, steps: list[bytes]) -> bool:
        return are_finite_updates(steps, self._name, allow_rows=not self._may_be_non_finite)

    def _see(self, entry: Entry) -> None:
        event, story = entry.message, self._story
        match event:
            case pb.ValueStaged():
                self._readers[entry.stream].stage(entry)
            case pb.StepCommitted() | pb.VariablesSaved():
                self._written(entry, [w for w in event.writes if w.variable.name == self._name])
            case pb.VariablesCleared() | pb.HandlesReleased():
                story.add(entry)
                cause = (
                    "A reset cleared" if entry.kind == "VariablesCleared" else "Its caller freed"
                )
                for key in ((entry.stream, Name.of(variable)) for variable in event.variables):
                    if key in self._histories:
                        self._histories[key].ending = f"{cause} it at {entry.place}"
            case _ if entry.kind != "VariablesWentBack" or entry.stream in dict(
                self._histories.keys()
            ):
                story.add(entry)
                story.summarise(f"{entry.sentence()[:-1]}, at {entry.place}")

    def _written(self, entry: Entry, writes: Sequence[pb.Write]) -> None:
        notes = []
        for write in writes:
            history = self._histories[entry.stream, Name.of(write.variable)]
            rows, value = self._readers[entry.stream].rows_and_value(entry, write)
            if change := history.health.write(rows, value):
                step = entry.message.step if entry.kind == "StepCommitted" else None
                by = f"step {step.step_id} of {_session(step.session)}" if step else "a save"
                notes.append(f"this write is where it {change}")
                self._story.summarise(
                    f"It {change} at {entry.place} ({clock(entry.time)}), in update "
                    f"{write.updates:,}, by {by}"
                )
            elif not write.updates:
                notes.append("its initialiser ran")
            history.last, history.updates, history.ending = entry, write.updates, ""
            # A large write is not tested beforehand.
            self._may_be_non_finite |= bool(history.health.bad_rows)
        self._story.add(entry, listed(notes) if notes else "", routine=not notes)


def variable_story(story: StoryBuilder, name: str) -> None:
    _VariableStory(story, name).tell()


# The audit


class VariableRules(Rules):
    kinds = ("VariableReinitialised", "VariablesWentBack")

    def __init__(self, audit: AuditContext) -> None:
        super().__init__(audit)
        self._last_note: Entry | None = None
        self._initialiser: Entry | None = None

    def see(self, entry: Entry, state: Any) -> None:
        if entry.kind == "VariablesWentBack":
            self.audit.add("note", "variables-went-back", entry, entry.sentence())
            return
        # One write is followed by a note for each variable that it initialised again.
        last, self._last_note = self._last_note, entry
        if last is None or (last.stream, last.position + 1) != (entry.stream, entry.position):
            self._initialiser = entry.previous()
        said, subject = entry.sentence(), f"variable:{entry.message.variable.name}"
        self.audit.add("fault", "variable-reinitialised", entry, said, subject, self._initialiser)

    def conclude(self) -> None:
        for stream, ending in self.audit.ended(WORKER):
            tables = (x for x in ending.state.graphs.variables.items() if x[0].container != HELD)
            summaries = {name: TensorSummary.of(table.array) for name, table in tables}
            spoiled = {name: summary for name, summary in summaries.items() if summary.get("nan")}
            causes = spoiling_writes(stream, spoiled) if spoiled else {}
            for name, summary in spoiled.items():
                message = f"Variable {in_quotes(label(name))} ends with NaN in it: {summary}"
                subject = f"variable:{name.name}"
                self.audit.add("fault", "variable-nan", stream, message, subject, causes.get(name))
