"""Reading the half of a worker's stream that holds graphs, steps and variables."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import Message

from eventstore.errors import JournalError
from runtime.graphs.state import GRAPHS, GraphState, capture
from runtime.graphs.variables.tables import Name
from runtime.replay.audit import Rules
from runtime.replay.plain import Tensor, summary_of
from runtime.replay.reading import Reading
from runtime.replay.roles.write_columns import are_finite_updates, is_plainly_finite
from runtime.replay.search import Search
from runtime.replay.states import Point, joined, positions
from runtime.replay.stories import Telling
from runtime.replay.streams import Entry, Stream
from runtime.replay.times import clock
from runtime.replay.words import brief, counted, gist, listed, named, quoted, suggestion
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.tensors import Array

STEP_KINDS = frozenset(["StepCommitted", "PartialRunFed"])
_WORKER = "worker"
_SHOWN_WRITES = 3
_SESSION_ENDINGS = ("SessionDeleted", "SessionsCollected")


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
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
                f"Variable {quoted(label(Name.of(event.variable)))} was initialised again by "
                f"{_session(event.session)}, which discarded "
                f"{counted(event.updates_lost, 'update')}"
            )
        case pb.VariablesCleared():
            names = [quoted(label(Name.of(variable))) for variable in event.variables]
            return f"A reset cleared {named('variable', names)}"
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
            outcome = f"failed: {gist(event.failure)}" if event.failure else "ran to its end"
            return f"Partial run {event.step.step_id} of {_session(event.step.session)} {outcome}"
    return None


def label(name: Name) -> str:
    """`NAME`, with `CONTAINER::` before it and `@SESSION` after it where it has those."""
    container, owner = name.container and f"{name.container}::", name.session and f"@{name.session}"
    return container + name.name + owner


def _session(handle: str) -> str:
    return f"session {quoted(handle)}" if handle else "the default session"


def _step(step: pb.StepRecord) -> str:
    return f"Step {step.step_id} of {_session(step.session)}"


def _writes(writes: Sequence[pb.Write]) -> str:
    shown = [
        f"{'rows of ' * write.HasField('rows')}{quoted(label(Name.of(write.variable)))} "
        f"{brief(summary_of(write.value))}"
        for write in writes[:_SHOWN_WRITES]
    ]
    return listed(shown + [""] * (len(writes) - len(shown)), _SHOWN_WRITES) if shown else "nothing"


# Values


def view(state: GraphState) -> dict[str, Any]:
    rest = joined(capture(dataclasses.replace(state, variables={}, staged={})))
    for internal in ("pieces", "staged", "spent_requests"):
        del rest[internal]
    rest["graphs"] = [
        {"graph": graph["registered"]["graph"], **graph["registered"]} for graph in rest["graphs"]
    ]
    variables = [
        {"variable": label(name), "updates": table.updates, "value": Tensor.of(table.array)}
        for name, table in state.variables.items()
    ]
    return rest | {"variables": variables}


def value_at(reading: Reading, name: str, point: Point) -> tuple[Stream, int, Array]:
    """A variable's value, with the stream and position that it is from."""
    found, known = [], []
    for stream, position in positions(reading, point).items():
        if stream.machine.role == _WORKER:
            replica = stream.replica_at(position)
            for each, table in replica.state.graphs.variables.items():
                known.append(label(each))
                if name in (each.name, label(each)):
                    found.append((label(each), stream, replica.head.position, table.array))
    found = [each for each in found if each[0] == name] or found
    if not found:
        near = suggestion(name, known)
        raise JournalError(f"the journal has no variable {brief(name)} at that point.{near}")
    if len(found) > 1:
        choices = listed(f"{brief(full)} on {stream.name}" for full, stream, _, _ in found)
        raise JournalError(f"{brief(name)} can mean {choices}. Give its full name, or its stream.")
    _, stream, position, array = found[0]
    return stream, position, np.array(array)


# The story


@dataclasses.dataclass
class _Life:
    """One variable on one worker, and where its elements are not finite."""

    last: Entry | None = None
    updates: int = 0
    ending: str = ""
    # Sparse writes replace only some rows, so trouble is tracked by row.
    bad_rows: dict[str, Array] = dataclasses.field(default_factory=dict)

    def write(self, rows: Array | None, value: Array) -> str:
        """Says what changed about its health, if anything did."""
        if value.dtype.kind not in "fc" or (not self.bad_rows and np.isfinite(value).all()):
            return ""
        was, value = self.health, np.atleast_1d(value)
        for trouble, test in (("NaN", np.isnan), ("infinite", np.isinf)):
            bad = np.flatnonzero(test(value).any(axis=tuple(range(1, value.ndim))))
            if rows is not None:
                bad = np.union1d(np.setdiff1d(self.bad_rows.get(trouble, bad[:0]), rows), rows[bad])
            self.bad_rows[trouble] = bad
        self.bad_rows = {trouble: bad for trouble, bad in self.bad_rows.items() if len(bad)}
        if self.health == was:
            return ""
        if not self.bad_rows:
            return "became finite again"
        if rows is None and value.size == 1:
            return f"turned {self.health}"
        bad = self.bad_rows[self.health]
        first = f"row {bad[0]}" if len(bad) == 1 else f"{len(bad):,} rows, from row {bad[0]}"
        return f"turned {self.health} ({first})"

    @property
    def health(self) -> str:
        return next((each for each in ("NaN", "infinite") if each in self.bad_rows), "finite")


class _VariableStory:
    def __init__(self, telling: Telling, name: str) -> None:
        self._telling = telling
        self._name = name
        self._has_doubted = False
        self._lives: dict[tuple[Stream, Name], _Life] = defaultdict(_Life)
        self._staging: dict[Stream, GraphState] = defaultdict(GraphState)

    def tell(self) -> None:
        search = Search(
            subjects=[f"variable:{self._name}"],
            kinds=["ValueStaged", "VariablesWentBack"],
            routine=dict.fromkeys(["StepCommitted", "VariablesSaved"], self._is_routine),
            all_routine={"StepCommitted": self._are_routine},
        )
        workers = self._telling.reading.of_role(_WORKER)
        for stream in (stream for stream in workers if stream.first):
            with self._telling.reading.deferring():
                self._inherit(stream)
        for entry in self._telling.gather(search, workers):
            self._see(entry)
        for (stream, name), life in self._lives.items():
            if life.last is None:
                continue
            if name.session and not life.ending:
                ends = Search(subjects=[f"session:{name.session}"], among=_SESSION_ENDINGS)
                if end := next(stream.find(ends, after=life.last.position), None):
                    self._telling.add(end, "an isolated session takes its variables with it")
                    life.ending = f"It went with its session at {end.place}"
            self._telling.ongoing |= not life.ending
            self._telling.conclude(
                f"{quoted(label(name))} on {stream.name} was last written at {life.last.place}, "
                f"after {counted(life.updates, 'update')}. "
                + (life.ending or f"Its value is {life.health}")
            )

    def _inherit(self, stream: Stream) -> None:
        """What went wrong in pruned history still shows in the value."""
        for name, table in stream.earliest_state.graphs.variables.items():
            if name.name == self._name and (
                change := self._lives[stream, name].write(None, table.array)
            ):
                self._has_doubted = True
                self._telling.conclude(
                    f"It had already {change} by {stream.name}@{stream.first}, in history that "
                    "was pruned"
                )

    def _is_routine(self, event: pb.StepCommitted | pb.VariablesSaved) -> bool:
        """Whether it is an update that surely wrote only finite numbers. It errs towards no."""
        is_routine = False
        for write in event.writes:
            if (variable := write.variable).name == self._name:
                is_routine = is_plainly_finite(write.value.dtype, write.value.tensor_content)
                self._has_doubted |= not is_routine
                is_shared = not (variable.session or variable.container)
                # Once rows may be spoiled, any write of some rows may be the one that heals them.
                may_heal = self._has_doubted and write.HasField("rows")
                if not (write.updates and is_shared) or may_heal:
                    return False
        return is_routine

    def _are_routine(self, steps: list[bytes]) -> bool:
        return are_finite_updates(steps, self._name, allow_rows=not self._has_doubted)

    def _see(self, entry: Entry) -> None:
        event, telling = entry.message, self._telling
        match event:
            case pb.ValueStaged():
                with suppress(KeyError):  # Its first piece was pruned.
                    GRAPHS.kinds[entry.kind].apply(self._staging[entry.stream], event)
            case pb.StepCommitted() | pb.VariablesSaved():
                self._written(entry, [w for w in event.writes if w.variable.name == self._name])
            case pb.VariablesCleared():
                telling.add(entry)
                for key in ((entry.stream, Name.of(variable)) for variable in event.variables):
                    if key in self._lives:
                        self._lives[key].ending = f"A reset cleared it at {entry.place}"
            case _ if entry.kind != "VariablesWentBack" or entry.stream in dict(self._lives.keys()):
                telling.add(entry)
                telling.conclude(f"{entry.sentence()[:-1]}, at {entry.place}")

    def _written(self, entry: Entry, writes: Sequence[pb.Write]) -> None:
        notes = []
        for write in writes:
            life = self._lives[entry.stream, Name.of(write.variable)]
            rows = tensors.decode(write.rows) if write.HasField("rows") else None
            if change := life.write(rows, self._value(entry, write)):
                step = entry.message.step if entry.kind == "StepCommitted" else None
                by = f"step {step.step_id} of {_session(step.session)}" if step else "a save"
                notes.append(f"this write is where it {change}")
                self._telling.conclude(
                    f"It {change} at {entry.place} ({clock(entry.time)}), in update "
                    f"{write.updates:,}, by {by}"
                )
            elif not write.updates:
                notes.append("its initialiser ran")
            life.last, life.updates, life.ending = entry, write.updates, ""
            self._has_doubted |= bool(life.bad_rows)  # A large write is not tested beforehand.
        self._telling.add(entry, listed(notes) if notes else "", routine=not notes)

    def _value(self, entry: Entry, write: pb.Write) -> Array:
        if not write.staged:
            return tensors.decode(write.value)
        dtype, shape = tensors.layout(write.value)
        staged = self._staging[entry.stream].staged.pop(write.staged, None)
        if staged is None:
            staged = entry.stream.replica_at(entry.position - 1).state.graphs.staged[write.staged]
        return staged.buffer.view(dtype).reshape(shape)


def variable_story(telling: Telling, name: str) -> None:
    _VariableStory(telling, name).tell()


# The audit


class VariableRules(Rules):
    kinds = ("VariableReinitialised", "VariablesWentBack")

    def see(self, entry: Entry, state: Any) -> None:
        if entry.kind == "VariablesWentBack":
            self.audit.add("note", "variables-went-back", entry, entry.sentence())
        else:
            subject = f"variable:{entry.message.variable.name}"
            self.audit.add("fault", "variable-reinitialised", entry, entry.sentence(), subject)

    def conclude(self) -> None:
        for stream, ending in self.audit.ended(_WORKER):
            for name, table in ending.state.graphs.variables.items():
                if (summary := Tensor.of(table.array)).get("nan"):
                    message = f"Variable {quoted(label(name))} ends with NaN in it: {summary}"
                    self.audit.add(
                        "fault", "variable-nan", stream, message, f"variable:{name.name}"
                    )
