"""What each request about graphs means, given the state. Nothing here changes that state."""

from collections.abc import Sequence

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.errors import exhausted, invalid, quoted
from runtime.graphs.state import GraphState
from runtime.graphs.variables.tables import container_named
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock

MAX_GRAPHS = 100_000
MAX_GRAPH_BYTES = 1 << 30  # Of all graphs together.
MAX_PARTIAL_RUNS = 1024
MAX_FED_BYTES = 256 << 20  # Of all open partial runs together.


def find_graph(state: GraphState, session: str, handle: str) -> pb.GraphRegistered:
    graph = state.graphs.get(handle)
    if graph is None or graph.session != session:
        raise _no_graph(session, handle)
    return graph


def check_can_commit(state: GraphState, step: pb.StepRecord) -> None:
    if not state.has_graph(step.session, step.graph):
        raise _no_graph(step.session, step.graph)


def _no_graph(session: str, handle: str) -> StatusError:
    return StatusError(
        Code.ABORTED,
        f"session {quoted(session)} has no graph {quoted(handle)}: it was deregistered, its "
        "session has ended, or it never was registered. Register it again.",
    )


def register_graph(
    state: GraphState, graph: pb.GraphRegistered, now: int
) -> Decision[stock.RegisterGraphResponse]:
    """`graph` has been compiled, and lacks only its handle."""
    if graph.session not in state.graphs_by_session:
        raise StatusError(Code.ABORTED, f"session {quoted(graph.session)} has ended.")
    if len(state.graphs) >= MAX_GRAPHS or state.graph_bytes + graph.ByteSize() > MAX_GRAPH_BYTES:
        raise exhausted(
            f"a worker holds at most {MAX_GRAPHS:,} graphs, of {MAX_GRAPH_BYTES:,} bytes in all. "
            "Close the sessions that are no longer in use."
        )
    event = pb.GraphRegistered(graph=f"{state.graphs_registered + 1:016x}")
    event.MergeFrom(graph)
    return Decision([event], stock.RegisterGraphResponse(graph_handle=event.graph))


def deregister_graph(
    state: GraphState, event: pb.GraphDeregistered, now: int
) -> Decision[stock.DeregisterGraphResponse]:
    find_graph(state, event.session, event.graph)
    return Decision([event], stock.DeregisterGraphResponse())


def note_phases(state: GraphState, event: pb.PhasesFound, now: int) -> Decision[Empty]:
    is_news = event.graph in state.graphs and event.graph not in state.phases
    return Decision([event] if is_news else [], Empty())


def commit_step(
    state: GraphState, request: tuple[pb.StepCommitted, Sequence[Message]], now: int
) -> Decision[Empty]:
    """The step has run, and `request` holds its results. Its graph may have gone meanwhile."""
    event, notes = request
    check_can_commit(state, event.step)
    return Decision([event, *notes], Empty())


def clear_variables(
    state: GraphState, request: stock.CleanupAllRequest, now: int
) -> Decision[stock.CleanupAllResponse]:
    """Isolated variables are their session's alone, and stay."""
    containers = set(map(container_named, request.container)) or {""}
    names = [n.proto() for n in state.variables if n.container in containers and not n.session]
    event = pb.VariablesCleared(containers=sorted(containers), variables=names)
    return Decision([event] if names else [], stock.CleanupAllResponse())


def feed_partial_run(state: GraphState, call: pb.PartialRunFed, now: int) -> Decision[Empty]:
    find_graph(state, call.session, call.graph)
    earlier = state.partial_runs.get(call.step_id, [])
    if call.request_id and any(call.request_id == each.request_id for each in earlier):
        return Decision([], Empty())
    if not earlier and (call.step_id in state.steps or call.request_id in state.steps.spent):
        raise finished_partial_run(call.step_id)
    if earlier and earlier[0].graph != call.graph:
        message = f"partial run {call.step_id} is of another graph. Give each run its own step id."
        raise invalid(message)
    fed = {feed.name for each in earlier for feed in each.feeds}
    for feed in call.feeds:
        if feed.name in fed:
            raise invalid(
                f"{quoted(feed.name.split(';')[3])} has already been fed in this partial run. "
                "Feed each input once."
            )
    runs = len(state.partial_runs) + (not earlier)
    if runs > MAX_PARTIAL_RUNS or state.fed_bytes + call.ByteSize() > MAX_FED_BYTES:
        raise exhausted(
            f"a worker holds at most {MAX_PARTIAL_RUNS:,} open partial runs, with "
            f"{MAX_FED_BYTES:,} bytes of feeds in all. Finish or close some."
        )
    # Even with no feeds, its id must be kept: a late copy would open the run a second time.
    return Decision([call] if call.feeds or call.request_id or not earlier else [], Empty())


def finished_partial_run(step_id: int) -> StatusError:
    message = f"partial run {step_id} has finished, failed or expired. Set up a new one."
    return invalid(message)


def end_partial_run(state: GraphState, event: pb.PartialRunEnded, now: int) -> Decision[Empty]:
    events: Sequence[Message] = [event] if event.step.step_id in state.partial_runs else []
    return Decision(events, Empty())


def report_lost_updates(state: GraphState, _: None, now: int) -> Decision[pb.SavingDeferred | None]:
    """For a start: whether the process before it died with updates that it had not saved."""
    if state.unsaved is None:
        return Decision([], None)
    event = pb.VariablesWentBack(to=state.unsaved.since, every_seconds=state.unsaved.every_seconds)
    return Decision([event], state.unsaved)
