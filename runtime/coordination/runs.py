"""The runs of torchrun that a coordinator knows, and how each event changes them.

A run is all that shares one `--rdzv-id`. It goes through rounds, each with its own members and its
own store. A node is one agent, and is either waiting for the next round or a member of this one.

    gathering ─► running ─► ended ─► running ─► …      Any of these can be closed, after which no
                                                       round opens. A run is collected when its
    waiting ─► member ─► waiting ─► …                  last node has left or gone silent.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from runtime.coordination.blame import in_order_of_blame
from runtime.coordination.keyspace import Keyspace
from runtime.wire.pb import rendezvous_events_pb2 as pb

REMEMBERED_RUNS = 4096  # Part of the journal format, as replay must forget the same ones.

KINDS = (
    *(pb.RunOpened, pb.RunClosed, pb.RunCollected, pb.RoundOpened, pb.RoundEnded),
    *(pb.NodeJoined, pb.NodeLeft, pb.TrainerEnded, pb.SizesLimited),
)
NOTES = pb.TrainingResumed, pb.CheckpointSaved, pb.CheckpointPassedOver


@dataclass
class Run:
    opened: pb.RunOpened
    round: int = 0
    size: int = 0  # The nodes that the round began with.
    nodes: dict[int, pb.Node] = field(default_factory=dict)  # By incarnation, the oldest first.
    waiting: set[int] = field(default_factory=set)  # Those that have no rank.
    vacancies: dict[int, str] = field(default_factory=dict)  # The host that had each free home.
    last_call: int = 0  # When to stop waiting for more nodes. 0 while there is none to admit.
    finishing: bool = False  # One of the round's trainers has succeeded.
    sizes: list[int] = field(default_factory=list)  # That a round may have, if not all may.
    ended: pb.RoundEnded | None = None
    closed: pb.RunClosed | None = None
    # Of the latest round that had one:
    first_end: pb.TrainerEnded | None = None
    first_loss: pb.NodeLeft | None = None
    keys: Keyspace = field(default_factory=Keyspace)

    @property
    def id(self) -> str:
        return self.opened.run

    @property
    def is_running(self) -> bool:
        return self.size > 0 and self.ended is None


@dataclass
class Runs:
    open: dict[str, Run] = field(default_factory=dict)
    # So that a node which slept through its run's end does not start it again.
    collected: OrderedDict[str, pb.RunClosed] = field(default_factory=OrderedDict)


def apply(runs: Runs, event: Any) -> None:
    if isinstance(event, pb.RunOpened):
        runs.open[event.run] = Run(event, event.round)
        runs.collected.pop(event.run, None)
        return
    run = runs.open[event.run]
    match event:
        case pb.NodeJoined():
            _node_joined(run, event)
        case pb.NodeLeft():
            _node_left(run, event)
        case pb.RoundOpened():
            _round_opened(run, event)
        case pb.RoundEnded():
            run.ended = event
        case pb.TrainerEnded():
            _trainer_ended(run, event)
        case pb.SizesLimited():
            run.sizes = list(event.sizes)
        case pb.RunClosed():
            run.closed = event
        case pb.RunCollected():
            del runs.open[event.run]
            if run.closed is not None:
                runs.collected[event.run] = run.closed
                if len(runs.collected) > REMEMBERED_RUNS:
                    runs.collected.popitem(last=False)


def _node_joined(run: Run, event: pb.NodeJoined) -> None:
    node = run.nodes.setdefault(event.incarnation, pb.Node())
    node.joined.CopyFrom(event)
    node.ClearField("rank")
    run.waiting.add(event.incarnation)
    if not run.last_call and len(run.nodes) >= run.opened.min_nodes:
        run.last_call = event.time + 1000 * run.opened.last_call_ms


def _node_left(run: Run, event: pb.NodeLeft) -> None:
    node = run.nodes.pop(event.incarnation)
    run.waiting.discard(event.incarnation)
    if node.HasField("home"):
        run.vacancies[node.home] = node.joined.host
    if not run.waiting or len(run.nodes) < run.opened.min_nodes:
        run.last_call = 0
    is_first = run.first_loss is None or run.first_loss.round < event.round
    if event.round and event.silent_since and is_first:
        run.first_loss = event


def _round_opened(run: Run, event: pb.RoundOpened) -> None:
    run.round, run.size, run.keys = event.round, len(event.members), Keyspace()
    run.last_call, run.finishing, run.ended = 0, False, None
    for rank, member in enumerate(event.members):
        node = run.nodes[member.incarnation]
        node.rank, node.home = rank, member.home
        run.waiting.remove(member.incarnation)
        run.vacancies.pop(member.home, None)


def _trainer_ended(run: Run, event: pb.TrainerEnded) -> None:
    first = run.first_end
    if not (event.status or event.stopped):
        run.finishing |= event.round == run.round
    elif first is None or in_order_of_blame(event) < in_order_of_blame(first):
        run.first_end = pb.TrainerEnded()
        run.first_end.CopyFrom(event)
        run.first_end.ClearField("traceback")  # Only a reader of the journal needs it.


# Snapshots, apart from the keys

_OPTIONAL = ("ended", "closed", "first_end", "first_loss")


def captured(run: Run) -> pb.Run:
    return pb.Run(
        opened=run.opened,
        round=run.round,
        size=run.size,
        nodes=run.nodes.values(),
        vacancies=(pb.Run.Vacancy(home=home, host=host) for home, host in run.vacancies.items()),
        last_call=run.last_call,
        finishing=run.finishing,
        sizes=run.sizes,
        **{name: getattr(run, name) for name in _OPTIONAL},
    )


def restored(stored: Iterable[pb.Run], collected: Iterable[pb.RunClosed]) -> Runs:
    runs = Runs(collected=OrderedDict((closed.run, closed) for closed in collected))
    for run in stored:
        runs.open[run.opened.run] = Run(
            run.opened,
            run.round,
            run.size,
            {node.joined.incarnation: node for node in run.nodes},
            {node.joined.incarnation for node in run.nodes if not node.HasField("rank")},
            {vacancy.home: vacancy.host for vacancy in run.vacancies},
            run.last_call,
            run.finishing,
            list(run.sizes),
            **{name: getattr(run, name) for name in _OPTIONAL if run.HasField(name)},
        )
    return runs
