"""What each request about handles and functions means, given the state."""

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.errors import exhausted, quoted
from runtime.graphs.decide import register_graph
from runtime.graphs.state import GraphState, Resources
from runtime.graphs.variables.tables import HELD, Name
from runtime.wire.pb import graphs_journal_pb2 as pb

MAX_HANDLES = 1_000_000  # On variables, in one context.
UNNAMED = "op "  # Begins the container of a variable that only its handles can reach.


def handle_name(op_id: int, output: int) -> str:
    return f"{op_id}.{output}"


def slot(session: str, handle: str) -> Name:
    """Where the tensor behind a handle is kept."""
    return Name(handle, HELD, session)


def find_resource(state: GraphState, session: str, handle: str) -> pb.Value.Handle | None:
    resources = state.resources.get(session)
    opened = resources and resources.handles.get(handle)
    return opened.resource if opened else None


def open_handle(state: GraphState, event: pb.HandleOpened, now: int) -> Decision[Empty]:
    _check_open(state, event.session)
    handles = state.resources.get(event.session, Resources()).handles
    if len(handles) >= MAX_HANDLES:
        raise exhausted(f"a context holds at most {MAX_HANDLES:,} variables on a worker.")
    return Decision([] if event.handle in handles else [event], Empty())


def release_handle(state: GraphState, request: tuple[str, str], now: int) -> Decision[Empty]:
    """A variable with no name goes with its last handle."""
    session, handle = request
    event = pb.HandlesReleased(session=session)
    if (resource := find_resource(state, session, handle)) is not None:
        event.handles.append(handle)
        name = Name.of(resource.variable)
        is_unnamed = name.session and name.container.startswith(UNNAMED)
        if is_unnamed and state.resources[session].counts[name] == 1:
            event.variables.append(resource.variable)
    elif slot(session, handle) in state.variables:
        event.variables.append(slot(session, handle).proto())
    else:
        return Decision([], Empty())
    return Decision([event], Empty())


def destroy_variable(state: GraphState, request: tuple[str, Name], now: int) -> Decision[Empty]:
    session, name = request
    event = pb.HandlesReleased(session=session, variables=[name.proto()])
    return Decision([event] if name in state.variables else [], Empty())


def find_function(state: GraphState, session: str, name: str) -> str:
    """Its graph's handle."""
    if (handle := state.functions.get((session, name))) is None:
        message = f"session {quoted(session)} has no function {quoted(name)}. Register it first."
        raise StatusError(Code.NOT_FOUND, message)
    return handle


def register_function(state: GraphState, function: pb.GraphRegistered, now: int) -> Decision[Empty]:
    """Several callers may register one function. Another body replaces the first."""
    events: list[Message] = []
    if (known := state.functions.get((function.session, function.function))) is not None:
        if state.graphs[known].graph_def == function.graph_def:
            return Decision([], Empty())
        events.append(pb.GraphDeregistered(session=function.session, graph=known))
    return Decision([*events, *register_graph(state, function, now).events], Empty())


def remove_function(state: GraphState, request: tuple[str, str], now: int) -> Decision[Empty]:
    if (handle := state.functions.get(request)) is None:
        return Decision([], Empty())
    return Decision([pb.GraphDeregistered(session=request[0], graph=handle)], Empty())


def _check_open(state: GraphState, session: str) -> None:
    if session not in state.graphs_by_session:
        raise StatusError(Code.ABORTED, f"session {quoted(session)} has ended.")
