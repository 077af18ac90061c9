"""The durable half of running graphs: graphs, variables, recent steps and open partial runs.

Events hold results, never requests, so applying one runs no kernel. This state is a part of the
worker's, which tells it when sessions open and end.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from eventstore.machine import Machine
from runtime.graphs.step_records import StepRecords
from runtime.graphs.variables.tables import HELD, Name, Table
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.tensors import Array

PIECE_BYTES = 4 << 20
# Stands for the graph of an op that runs alone. Every open session has it.
LONE_OP = "op"


@dataclass
class _Staged:
    buffer: Array
    filled: int = 0


@dataclass
class Resources:
    """The handles by which an eager context's caller holds variables."""

    handles: dict[str, pb.HandleOpened] = field(default_factory=dict)
    counts: Counter[Name] = field(default_factory=Counter)


@dataclass
class GraphState:
    graphs: dict[str, pb.GraphRegistered] = field(default_factory=dict)
    graphs_registered: int = 0  # Ever. A handle is never given twice, even in two sessions.
    phases: dict[str, pb.PhasesFound] = field(default_factory=dict)
    variables: dict[Name, Table] = field(default_factory=dict)
    staged: dict[int, _Staged] = field(default_factory=dict)
    steps: StepRecords = field(default_factory=StepRecords)
    partial_runs: dict[int, list[pb.PartialRunFed]] = field(default_factory=dict)
    unsaved: pb.SavingDeferred | None = None
    resources: dict[str, Resources] = field(default_factory=dict)  # By session.
    draws: dict[tuple[str, str], dict[str, int]] = field(default_factory=dict)  # Session and graph.
    # These follow from the rest. The default session, which is always open, has the empty handle.
    graphs_by_session: dict[str, set[str]] = field(default_factory=lambda: {"": set()})
    functions: dict[tuple[str, str], str] = field(default_factory=dict)  # By session and name.
    graph_bytes: int = 0
    fed_bytes: int = 0

    def open_session(self, session: str) -> None:
        self.graphs_by_session.setdefault(session, set())

    def end_session(self, session: str) -> None:
        self.remove_graphs(self.graphs_by_session.pop(session))
        self.resources.pop(session, None)
        self.draws.pop((session, LONE_OP), None)
        for name in [name for name in self.variables if name.session == session]:
            del self.variables[name]

    def add_graph(self, graph: pb.GraphRegistered) -> None:
        self.graphs[graph.graph] = graph
        self.graphs_by_session.setdefault(graph.session, set()).add(graph.graph)
        self.graph_bytes += graph.ByteSize()
        if graph.function:
            self.functions[graph.session, graph.function] = graph.graph

    def has_graph(self, session: str, handle: str) -> bool:
        handles = self.graphs_by_session.get(session)
        return handles is not None and (handle == LONE_OP or handle in handles)

    def note_draws(self, draws: Iterable[pb.Draw]) -> None:
        for draw in draws:
            if self.has_graph(draw.session, draw.graph):
                nodes = self.draws.setdefault((draw.session, draw.graph), {})
                nodes[draw.node] = max(draw.blocks, nodes.get(draw.node, 0))

    def remove_graphs(self, handles: set[str]) -> None:
        if not handles:
            return
        for handle in handles:
            graph = self.graphs.pop(handle)
            self.graph_bytes -= graph.ByteSize()
            self.functions.pop((graph.session, graph.function), None)
            self.draws.pop((graph.session, handle), None)
            self.phases.pop(handle, None)
        self.steps.forget([step.step_id for step in self.steps if step.graph in handles])
        for step_id, calls in list(self.partial_runs.items()):
            if calls[0].graph in handles:
                self.end_partial_run(step_id)

    def end_partial_run(self, step_id: int) -> None:
        self.fed_bytes -= sum(call.ByteSize() for call in self.partial_runs.pop(step_id))

    def restore(self, part: pb.GraphSnapshot) -> None:
        """Take in the next part of a snapshot."""
        self.graphs_registered += part.graphs_registered
        if part.HasField("unsaved"):
            self.unsaved = part.unsaved
        self.steps.spent.update(dict.fromkeys(part.spent_requests))
        for graph in part.graphs:
            self.add_graph(graph.registered)
            if graph.HasField("found"):
                self.phases[graph.registered.graph] = graph.found
        for variable in part.variables:
            self.variables[Name.of(variable.variable)] = _restore_table(variable)
        for piece in part.pieces:
            array = self.variables[Name.of(piece.variable)].array
            _copy_into(array.reshape(-1).view(np.uint8), piece.offset, piece.data)
        for staged in part.staged:
            _value_staged(self, staged)
        for step in part.steps:
            self.steps.put(step)
        for call in part.partial_calls:
            _partial_run_fed(self, call)
        for opened in part.handles:
            _handle_opened(self, opened)
        self.note_draws(part.draws)


# Snapshots


def capture(state: GraphState) -> Iterator[pb.GraphSnapshot]:
    """Only references are taken now. The copying happens when the parts are consumed."""
    first = pb.GraphSnapshot(
        graphs_registered=state.graphs_registered,
        unsaved=state.unsaved,
        spent_requests=state.steps.spent,
    )
    graphs = [(graph, state.phases.get(handle)) for handle, graph in state.graphs.items()]
    tables = [(name, table.freeze()) for name, table in state.variables.items()]
    staged = [(number, each.buffer, each.filled) for number, each in state.staged.items()]
    calls = [call for calls in state.partial_runs.values() for call in calls]
    handles = [each for held in state.resources.values() for each in held.handles.values()]
    draws = [
        pb.Draw(session=session, graph=graph, node=node, blocks=blocks)
        for (session, graph), nodes in state.draws.items()
        for node, blocks in nodes.items()
    ]
    return itertools.chain(
        [first],
        (pb.GraphSnapshot(graphs=[pb.Graph(registered=g, found=found)]) for g, found in graphs),
        itertools.chain.from_iterable(itertools.starmap(_table_parts, tables)),
        (
            pb.GraphSnapshot(staged=[piece])
            for number, buffer, filled in staged
            for piece in staged_pieces(number, buffer[:filled].data, len(buffer))
        ),
        (pb.GraphSnapshot(steps=[step]) for step in list(state.steps)),
        (pb.GraphSnapshot(partial_calls=[call]) for call in calls),
        [pb.GraphSnapshot(handles=handles, draws=draws)] if handles or draws else [],
    )


def _is_in_pieces(dtype: tensors.DType, shape: Sequence[int]) -> bool:
    return dtype != tensors.STRING and tensors.checked_bytes(dtype, shape) > PIECE_BYTES


def _table_parts(name: Name, table: Table) -> Iterator[pb.GraphSnapshot]:
    part, array = pb.GraphSnapshot(), table.array
    variable = part.variables.add(variable=name.proto(), updates=table.updates)
    if not _is_in_pieces(array.dtype, array.shape):
        tensors.encode(table.whole(), variable.value)
        yield part
        return
    tensors.encode_layout(array, variable.value)
    yield part
    row_bytes = array.nbytes // len(array)
    rows = max(1, PIECE_BYTES // row_bytes)
    for row in range(0, len(array), rows):
        data = tensors.raw_bytes(table.span(row, min(row + rows, len(array))))
        for at in range(0, len(data), PIECE_BYTES):  # One row may be larger than a piece.
            part = pb.GraphSnapshot()
            piece = part.pieces.add(variable=name.proto(), offset=row * row_bytes + at)
            piece.data = bytes(data[at : at + PIECE_BYTES])
            yield part


def _restore_table(variable: pb.Variable) -> Table:
    dtype, shape = tensors.layout(variable.value)
    if _is_in_pieces(dtype, shape):
        return Table(np.empty(shape, dtype), variable.updates, is_open=True)
    return Table(tensors.decode(variable.value), variable.updates)


def _restore(parts: Iterator[pb.GraphSnapshot]) -> GraphState:
    state = GraphState()
    for part in parts:
        state.restore(part)
    return state


def staged_pieces(number: int, data: memoryview, size: int) -> Iterator[pb.ValueStaged]:
    for at in range(0, len(data), PIECE_BYTES):
        piece = bytes(data[at : at + PIECE_BYTES])
        yield pb.ValueStaged(number=number, size=size, offset=at, data=piece)


def _copy_into(buffer: Array, offset: int, data: bytes) -> int:
    buffer[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
    return offset + len(data)


GRAPHS = Machine("graphs", GraphState, pb.GraphSnapshot, capture, _restore)


# Events


def _about(session: str = "", variables: Iterable[pb.VariableName] = ()) -> list[str]:
    subjects = [f"variable:{each.name}" for each in variables if each.container != HELD]
    return [f"session:{session}", *subjects] if session else subjects


def _written(writes: Iterable[pb.Write]) -> list[pb.VariableName]:
    return [write.variable for write in writes]


@GRAPHS.applies(pb.GraphRegistered, lambda event: _about(event.session))
def _graph_registered(state: GraphState, event: pb.GraphRegistered) -> None:
    state.add_graph(event)
    state.graphs_registered += 1


@GRAPHS.applies(pb.GraphDeregistered, lambda event: _about(event.session))
def _graph_deregistered(state: GraphState, event: pb.GraphDeregistered) -> None:
    state.graphs_by_session[event.session].remove(event.graph)
    state.remove_graphs({event.graph})


@GRAPHS.applies(pb.PhasesFound, lambda event: _about(event.session))
def _phases_found(state: GraphState, event: pb.PhasesFound) -> None:
    state.phases[event.graph] = event


@GRAPHS.applies(pb.ValueStaged)
def _value_staged(state: GraphState, event: pb.ValueStaged) -> None:
    if event.offset == 0:
        if event.number == 1:
            state.staged.clear()
        state.staged[event.number] = _Staged(np.empty(event.size, np.uint8))
    staged = state.staged[event.number]
    staged.filled = _copy_into(staged.buffer, event.offset, event.data)


@GRAPHS.applies(pb.StepCommitted, lambda event: _about(event.step.session, _written(event.writes)))
def _step_committed(state: GraphState, event: pb.StepCommitted) -> None:
    _write(state, event.writes)
    _keep_records(state, [event.step], event.cleaned_up)


GRAPHS.notes(pb.VariableReinitialised, lambda event: _about(event.session, [event.variable]))


@GRAPHS.applies(pb.VariablesCleared, lambda event: _about(variables=event.variables))
def _variables_cleared(state: GraphState, event: pb.VariablesCleared) -> None:
    for variable in event.variables:
        del state.variables[Name.of(variable)]


@GRAPHS.applies(pb.HandleOpened, lambda event: _about(event.session))
def _handle_opened(state: GraphState, event: pb.HandleOpened) -> None:
    resources = state.resources.setdefault(event.session, Resources())
    resources.handles[event.handle] = event
    resources.counts[Name.of(event.resource.variable)] += 1


@GRAPHS.applies(pb.HandlesReleased, lambda event: _about(event.session, event.variables))
def _handles_released(state: GraphState, event: pb.HandlesReleased) -> None:
    for handle in event.handles:
        resources = state.resources[event.session]
        name = Name.of(resources.handles.pop(handle).resource.variable)
        resources.counts[name] -= 1
        if not resources.counts[name]:
            del resources.counts[name]
        if not resources.handles:
            del state.resources[event.session]
    for variable in event.variables:
        state.variables.pop(Name.of(variable), None)  # The fast mode may not have saved it.


@GRAPHS.applies(pb.SavingDeferred)
def _saving_deferred(state: GraphState, event: pb.SavingDeferred) -> None:
    state.unsaved = event


@GRAPHS.applies(pb.VariablesSaved, lambda event: _about(variables=_written(event.writes)))
def _variables_saved(state: GraphState, event: pb.VariablesSaved) -> None:
    _write(state, event.writes)
    _keep_records(state, event.steps, event.cleaned_up)
    state.note_draws(event.draws)
    if event.caught_up or state.unsaved is None:
        state.unsaved = None
    else:
        every = state.unsaved.every_seconds
        state.unsaved = pb.SavingDeferred(since=event.as_of, every_seconds=every)


@GRAPHS.applies(pb.VariablesWentBack)
def _variables_went_back(state: GraphState, event: pb.VariablesWentBack) -> None:
    state.unsaved = None


@GRAPHS.applies(pb.PartialRunFed, lambda event: _about(event.session))
def _partial_run_fed(state: GraphState, event: pb.PartialRunFed) -> None:
    state.partial_runs.setdefault(event.step_id, []).append(event)
    state.fed_bytes += event.ByteSize()


@GRAPHS.applies(pb.PartialRunEnded, lambda event: _about(event.step.session))
def _partial_run_ended(state: GraphState, event: pb.PartialRunEnded) -> None:
    state.end_partial_run(event.step.step_id)
    _keep_records(state, [event.step], ())


def _write(state: GraphState, writes: Sequence[pb.Write]) -> None:
    for write in writes:
        if write.staged:
            dtype, shape = tensors.layout(write.value)
            value = state.staged[write.staged].buffer.view(dtype).reshape(shape)
        elif write.HasField("copy_of"):
            value = state.variables[Name.of(write.copy_of)].seal()
        else:
            value = tensors.decode(write.value)
        name = Name.of(write.variable)
        if write.HasField("rows"):
            state.variables[name].put(tensors.decode(write.rows), value)
            state.variables[name].updates = write.updates
        else:
            state.variables[name] = Table(value, write.updates)
    if writes:
        state.staged.clear()


def _keep_records(
    state: GraphState, steps: Iterable[pb.StepRecord], cleaned_up: Iterable[int]
) -> None:
    state.steps.forget(cleaned_up)
    for step in steps:
        state.steps.put(step)
        state.note_draws(step.draws)
    state.steps.trim(in_use=state.partial_runs)
