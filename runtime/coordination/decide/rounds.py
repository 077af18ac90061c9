"""The rendezvous: who is in each round of a run, and when one round gives way to the next.

Joining and leaving only record who is there. `advance` then takes the step that is due.
"""

import copy
import itertools

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code
from runtime.coordination.blame import first_cause
from runtime.coordination.decide import checks
from runtime.coordination.errors import some_of, verdict
from runtime.coordination.runs import Run, Runs
from runtime.coordination.state import State
from runtime.errors import quoted, require
from runtime.wire.pb import rendezvous_events_pb2 as pb
from runtime.wire.pb import rendezvous_pb2 as wire
from runtime.wire.pb.coordination_pb2 import Empty

Agent = tuple[str, int]  # A run and an incarnation.

_NAMES_SHOWN = 8
_MAX_REPORT_BYTES = 128 << 10
_HOW = {
    wire.LeaveRequest.STOPPED: "was stopped",
    wire.LeaveRequest.FINISHED: "finished",
    wire.LeaveRequest.FAILED: "gave up",
}


def join(state: State, request: wire.JoinRequest, now: int) -> Decision[None]:
    _check(request)
    who, events = request.node, list[Message]()
    if (run := state.runs.open.get(who.run)) is None:
        if who.join > 1 and who.run in state.runs.collected:
            return Decision([], None)
        fix = "Use a second coordinator."
        checks.require_room("runs", len(state.runs.open) + 1, checks.MAX_RUNS, fix)
        run = Run(
            pb.RunOpened(
                run=who.run,
                min_nodes=request.min_nodes,
                max_nodes=request.max_nodes,
                last_call_ms=request.last_call_ms,
                round=request.last_round,
            ),
            request.last_round,
        )
        events.append(run.opened)
    node = run.nodes.get(who.incarnation)
    if run.closed is not None or (node is not None and node.joined.join >= who.join):
        return Decision([], None)
    _require_agreement(run, request)
    count = len(run.nodes) + (node is None)
    checks.require_room("nodes in one run", count, checks.MAX_TASKS, "Start fewer.")
    was_member = node is not None and node.HasField("rank")
    if was_member and run.is_running:
        reason = request.reason[: checks.MAX_ERROR_CHARACTERS] or "stopped its trainers"
        events.append(_ended(run, f"node {request.name} {reason}"))
    joined = pb.NodeJoined(
        run=run.id,
        round=run.round + 1,
        incarnation=who.incarnation,
        join=who.join,
        name=request.name,
        host=request.host,
        time=now,
        late=run.is_running and not was_member,
    )
    return Decision([*events, joined], None)


def _check(request: wire.JoinRequest) -> None:
    require(request.node.run, "the run has no id. Give it one with --rdzv-id.")
    checks.require_length("the run's id", request.node.run, checks.MAX_NAME_BYTES)
    for name in (request.name, request.host):
        checks.require_length("the node's name", name, checks.MAX_NAME_BYTES)
    require(
        1 <= request.min_nodes <= request.max_nodes <= checks.MAX_TASKS,
        f"--nnodes must be from 1 to {checks.MAX_TASKS:,}, with the minimum first.",
    )
    require(0 <= request.last_call_ms <= checks.MAX_TIMEOUT_MS, "the last call is out of range.")
    require(request.last_round < 2**63, "the last round is out of range.")


def _require_agreement(run: Run, request: wire.JoinRequest) -> None:
    theirs, ours = (f"{each.min_nodes}:{each.max_nodes}" for each in (run.opened, request))
    if theirs != ours:
        raise verdict(
            Code.INVALID_ARGUMENT,
            f"this node has --nnodes {ours}, but run {quoted(run.id)} has --nnodes {theirs}, as "
            f"given on {_names(run, waiting=None)}. Give every node the same --nnodes, or give "
            "this job its own --rdzv-id.",
        )


def place(runs: Runs, who: wire.NodeId) -> wire.JoinResponse | None:
    """The answer to a join, once there is one."""
    if (run := runs.open.get(who.run)) is None:
        closed = runs.collected.get(who.run) if who.join > 1 else None
        return None if closed is None else wire.JoinResponse(closed=closed)
    node = run.nodes.get(who.incarnation)
    if node is not None and node.joined.join == who.join and node.HasField("rank"):
        return wire.JoinResponse(round=run.round, rank=node.rank, nodes=run.size)
    # A stranger to a closed run means to start a new one, and waits until the id is free.
    if run.closed is not None and (node is not None or who.join > 1):
        return wire.JoinResponse(closed=run.closed)
    return None


def progress(run: Run) -> str:
    """Where the run stands, for whoever waits for it."""
    least, most, there = run.opened.min_nodes, run.opened.max_nodes, len(run.waiting)
    if run.closed is not None:
        return f"it is closed, since {run.closed.reason}, and some of its nodes have yet to leave"
    if run.is_running:
        return f"round {run.round} is running on {run.size:,} of at most {most:,} nodes"
    if there < len(run.nodes):
        return f"round {run.round + 1} is waiting for {_names(run, waiting=False)} to join again"
    if there < (least := max(least, min(run.sizes, default=0))):
        return (
            f"round {run.round + 1} needs {least:,} nodes and has only {there:,} "
            f"({_names(run, waiting=True)})"
        )
    return f"round {run.round + 1} has {there:,} of at most {most:,} nodes, and waits for more"


def _names(run: Run, *, waiting: bool | None) -> str:
    chosen = (n for key, n in run.nodes.items() if waiting in (None, key in run.waiting))
    names = [node.joined.name for node in itertools.islice(chosen, _NAMES_SHOWN + 1)]
    return some_of(names[:_NAMES_SHOWN]) + " and more" * (len(names) > _NAMES_SHOWN)


# From round to round


def is_due(run: Run, now: int | None) -> bool:
    """Whether `advance` has a step to take. Without a time, no last call has passed."""
    if run.closed is not None or not run.waiting:
        return False
    least, most = run.opened.min_nodes, run.opened.max_nodes
    has_waited = len(run.nodes) >= most or (now is not None and 0 < run.last_call <= now)
    if run.is_running:
        return has_waited and run.size < _next_size(run) and not run.finishing
    # With as many nodes as before, nobody is missed, and every moment is lost training.
    is_whole = 0 < run.size <= len(run.nodes)
    are_there = len(run.waiting) == len(run.nodes) and _next_size(run) >= least
    return are_there and (has_waited or is_whole)


def _next_size(run: Run) -> int:
    there = min(len(run.nodes), run.opened.max_nodes)
    return max((size for size in run.sizes or [there] if size <= there), default=0)


def advance(runs: Runs, name: str, now: int | None) -> Decision[None]:
    run = runs.open.get(name)
    if run is None or not is_due(run, now):
        return Decision([], None)
    if run.is_running:
        reason = f"there is room for {_names(run, waiting=True)}"
        return Decision([_ended(run, reason, makes_room=True)], None)
    return Decision([pb.RoundOpened(run=name, round=run.round + 1, members=_members(run))], None)


def _members(run: Run) -> list[pb.RoundOpened.Member]:
    """A node's home is its first rank, or its host's last. It has it in any round that large."""
    size, settled = _next_size(run), (n for n in run.nodes.values() if n.HasField("home"))
    homes = {node.home: node for node in sorted(settled, key=lambda node: node.home)[:size]}
    vacant: dict[str, list[int]] = {}
    for home in sorted(run.vacancies, reverse=True):
        vacant.setdefault(run.vacancies[home], []).append(home)
    strangers = []
    for node in run.nodes.values():
        if not node.HasField("home"):
            if len(homes) < size and (known := vacant.get(node.joined.host)):
                homes[known.pop()] = node
            else:
                strangers.append(node)
    free = (home for home in range(run.opened.max_nodes) if home not in homes)
    homes.update(list(zip(free, strangers[: size - len(homes)], strict=False)))
    displaced = iter(sorted(home for home in homes if home >= len(homes)))
    in_order = (rank if rank in homes else next(displaced) for rank in range(len(homes)))
    return [
        pb.RoundOpened.Member(
            incarnation=homes[home].joined.incarnation, name=homes[home].joined.name, home=home
        )
        for home in in_order
    ]


def _ended(run: Run, reason: str, *, makes_room: bool = False) -> pb.RoundEnded:
    return pb.RoundEnded(run=run.id, round=run.round, reason=reason, makes_room=makes_room)


# Members


def round_of(runs: Runs, who: wire.NodeId) -> Run | None:
    """The run, if the caller is a member of its latest round and has not asked for another."""
    run = runs.open.get(who.run)
    node = None if run is None else run.nodes.get(who.incarnation)
    return run if node and node.joined.join == who.join and node.HasField("rank") else None


def require_member(runs: Runs, who: wire.NodeId) -> Run:
    if (run := round_of(runs, who)) is None:
        message = f"the caller's round of run {quoted(who.run)} is over, and its store is gone"
        raise verdict(Code.ABORTED, message)
    return run


def why_over(runs: Runs, who: wire.NodeId) -> pb.RoundEnded | None:
    if (run := round_of(runs, who)) is None:
        return pb.RoundEnded(reason="the coordinator took this node for lost")
    return run.ended


def report(state: State, request: wire.ReportRequest, now: int) -> Decision[Empty]:
    """News from a node that was taken for lost is dropped."""
    require(kind := request.WhichOneof("news"), "the report is empty")
    run = state.runs.open.get(request.node.run)
    if run is None or (node := run.nodes.get(request.node.incarnation)) is None:
        return Decision([], Empty())
    event = copy.deepcopy(getattr(request, str(kind)))
    event.run, event.round = run.id, min(event.round, run.round)
    if isinstance(event, pb.TrainerEnded):
        event.node, event.exception = (
            node.joined.name,
            event.exception[: checks.MAX_ERROR_CHARACTERS],
        )
        event.traceback = event.traceback[-checks.MAX_TRACEBACK_CHARACTERS :]
    checks.require_room("bytes in one report", event.ByteSize(), _MAX_REPORT_BYTES, "Send less.")
    return Decision([event], Empty())


# Leaving


def leave(state: State, request: wire.LeaveRequest, now: int) -> Decision[Empty]:
    """As in torchrun's own rendezvous, a member that finishes or gives up closes the run."""
    require(request.why in _HOW, f"{request.why} is no reason to leave")
    run = state.runs.open.get(request.node.run)
    if run is None or (node := run.nodes.get(request.node.incarnation)) is None:
        return Decision([], Empty())
    events, how = list[Message](), _HOW[request.why]
    is_final = request.why != request.STOPPED and node.HasField("rank")
    if is_final and run.closed is None:
        failed, reason = request.why == request.FAILED, f"node {node.joined.name} {how}"
        cause = first_cause(run.first_end, run.first_loss)
        if failed and cause is not None and cause.round == run.round:
            reason += f" after {cause.text}"
        events.append(pb.RunClosed(run=run.id, failed=failed, reason=reason, round=run.round))
    events += _without(run, node, how, ends_round=request.why != request.FINISHED)
    return Decision(events, Empty())


def drop_earlier_launch(state: State, who: wire.NodeId, now: int) -> Decision[None]:
    run = state.runs.open.get(who.run)
    if run is None or who.incarnation in run.nodes or len(run.nodes) != 1:
        return Decision([], None)
    (node,) = run.nodes.values()
    return Decision(_without(run, node, "had died before the next launch", True), None)


def agents(state: State) -> list[Agent]:
    return [(name, key) for name, run in state.runs.open.items() for key in run.nodes]


def expire(runs: Runs, agent: Agent, timeout: float, now: int) -> Decision[None]:
    run = runs.open.get(agent[0])
    if run is None or (node := run.nodes.get(agent[1])) is None:
        return Decision([], None)
    how, since = f"went silent for {timeout:g} s", now - round(1e6 * timeout)
    # Once a node has finished no round can follow, so the others had better finish too.
    return Decision(_without(run, node, how, run.closed is None, since), None)


def _without(
    run: Run, node: pb.Node, how: str, ends_round: bool, silent_since: int = 0
) -> list[Message]:
    name, is_member = node.joined.name, node.HasField("rank")
    left = pb.NodeLeft(
        run=run.id,
        round=run.round if is_member else 0,
        incarnation=node.joined.incarnation,
        name=name,
        how=how,
        silent_since=silent_since,
    )
    events: list[Message] = [left]
    if is_member and ends_round and run.is_running:
        events.append(_ended(run, f"node {name} {how}"))
    if len(run.nodes) == 1:
        events.append(pb.RunCollected(run=run.id))
    return events
