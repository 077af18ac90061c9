"""Reading torchrun's runs in a coordinator's stream: rounds, losses, recoveries and checkpoints."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from runtime.coordination import blame
from runtime.coordination.state import MACHINE, State
from runtime.replay.roles.base import BarEdge
from runtime.replay.roles.rounds import Round, add_to_rounds
from runtime.replay.roles.rules import Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry
from runtime.replay.text.words import brief, counted, duration, first_line, in_quotes, listed, named
from runtime.wire.pb import rendezvous_events_pb2 as pb

_TRACEBACK_LINES = 12
_SOURCES = {
    pb.TrainingResumed.START: "from the start",
    pb.TrainingResumed.SURVIVORS: "from the survivors' memory",
    pb.TrainingResumed.CHECKPOINT: "from a checkpoint",
}


def sentence(event: Message) -> str | None:
    match event:
        case pb.RunOpened():
            sizes = f"{event.min_nodes} to " * (event.min_nodes < event.max_nodes)
            sizes += counted(event.max_nodes, "node")
            return f"Run {in_quotes(event.run)} opened, for {sizes}"
        case pb.NodeJoined() if event.late:
            return f"Node {brief(event.name)} came late for round {event.round - 1}, and waits"
        case pb.NodeJoined():
            return f"Node {brief(event.name)} joined round {event.round}"
        case pb.RoundOpened():
            return f"{_round(event)} opened on {_members(event)}"
        case pb.RoundEnded():
            return f"{_round(event)} ended, since {first_line(event.reason)}"
        case pb.TrainerEnded():
            return f"Rank {event.rank} on node {brief(event.node)} {_ending(event)}"
        case pb.NodeLeft():
            return f"Node {brief(event.name)} {first_line(event.how)}, and is out of the run"
        case pb.RunClosed():
            outcome = "failed" if event.failed else "closed"
            return f"Run {in_quotes(event.run)} {outcome}, since {first_line(event.reason)}"
        case pb.RunCollected():
            return f"Run {in_quotes(event.run)} has no nodes left, and its store was freed"
        case pb.TrainingResumed():
            return f"Training went on {_resumption(event)}"
        case pb.SizesLimited():
            return f"Its global batch can be shared only by {listed(map(str, event.sizes))} nodes"
        case pb.CheckpointSaved():
            took = duration(1e6 * event.seconds)
            return (
                f"The checkpoint of step {event.step:,} is whole after {took}: {brief(event.path)}"
            )
        case pb.CheckpointPassedOver():
            return f"Checkpoint {brief(event.path)} was passed over: {first_line(event.reason)}"
    return None


def _round(event: Any) -> str:
    return f"Round {event.round} of run {in_quotes(event.run)}"


def _members(event: pb.RoundOpened) -> str:
    return named("node", [brief(member.name) for member in event.members])


def _ending(trainer: pb.TrainerEnded) -> str:
    return first_line(blame.how_it_ended(trainer))


def _resumption(event: pb.TrainingResumed) -> str:
    text = f"at step {event.step:,} on {counted(event.world_size, 'rank')}, "
    text += _SOURCES.get(event.source, "") + (event.why and f", since {first_line(event.why)}")
    if event.kept:
        text += f", with {counted(event.kept, 'process')} kept"
        if event.new_ranks:
            text += f" and {named('rank', list(map(str, event.new_ranks)))} new"
    parts = event.gathering_seconds, event.grouping_seconds, event.restoring_seconds
    gathering, grouping, restoring = (duration(1e6 * seconds) for seconds in parts)
    return (
        f"{text}. That took {duration(1e6 * sum(parts))}: {gathering} for the ranks to gather, "
        f"{grouping} for their group and {restoring} for the state"
    )


# Stories


def _summary(told: Round) -> Iterator[str]:
    yield f"Round {told.opened.round} ran on {_members(told.opened)}"
    if told.resumed is not None:
        yield f"It trained {_resumption(told.resumed.message)}"
    if told.late:
        yield f"Late for it: {listed(map(brief, told.late))}"
    if (cause := told.cause) is None:
        if told.ended is not None:
            yield f"It ended since {first_line(told.ended.message.reason)}"
        return
    yield f"First, {first_line(cause.text)}"
    if cause.trainer is not None:
        if cause.trainer.records:
            yield f"Its records in that step: {blame.records_of(cause.trainer)}"
        if lines := cause.trainer.traceback.splitlines()[-_TRACEBACK_LINES:]:
            yield "Its traceback: " + " | ".join(first_line(line) for line in lines)
    others = [end for end in told.ends if end is not cause.trainer]
    if killed := [end for end in others if blame.is_sudden(end)]:
        yield f"Also lost: {listed(f'rank {end.rank} ({_ending(end)})' for end in killed)}"
    if followers := sorted(end.rank for end in others if not blame.is_sudden(end)):
        yield f"Only followed: {named('rank', list(map(str, followers)))}"


def story(builder: StoryBuilder, name: str) -> None:
    for stream in builder.view.of_role(MACHINE.role):
        rounds: list[Round] = []
        closed = saved = last = None
        for entry in builder.gather(Search(subjects=[f"run:{name}"]), [stream]):
            builder.add(last := entry, routine=entry.kind == "CheckpointSaved")
            if entry.kind in ("RunOpened", "RunClosed"):
                closed = entry if entry.kind == "RunClosed" else None
            elif entry.kind == "CheckpointSaved":
                saved = entry
            else:
                add_to_rounds(rounds, entry)
        for line in (line for each in rounds for line in _summary(each)):
            builder.summarise(line)
        for ending in filter(None, (saved, closed)):
            builder.summarise(ending.sentence()[:-1])
        builder.ongoing |= last is not None and last.kind != "RunCollected"


# The audit, and the timeline


class Losses(Rules):
    kinds = ("TrainerEnded", "NodeLeft", "RunClosed", "CheckpointPassedOver")

    def see(self, entry: Entry, state: State) -> None:
        subject, add = f"run:{entry.message.run}", self.audit.add
        match event := entry.message:
            case pb.TrainerEnded() if event.status and not (event.stopped or event.followed):
                add("note", "trainer-ended", entry, entry.sentence(), subject)
            case pb.NodeLeft() if event.silent_since:
                add("note", "node-lost", entry, entry.sentence(), subject)
            case pb.CheckpointPassedOver():
                add("note", "torn-checkpoint", entry, entry.sentence(), subject)
            case pb.RunClosed() if event.failed:
                add("fault", "failed-run", entry, entry.sentence(), subject)


def _label(run: str, number: int) -> str:
    return f"run {brief(run)}, round {number}"


def _round_ended(event: pb.RoundEnded, state: State) -> list[BarEdge]:
    ending = f"ended since {first_line(event.reason)}"
    return [BarEdge(_label(event.run, event.round), ending, not event.makes_room)]


def _collected(event: pb.RunCollected, state: State) -> list[BarEdge]:
    run = state.runs.open[event.run]
    return [BarEdge(_label(run.id, run.round), "finished")] if run.is_running else []


EDGES = {
    "RoundOpened": lambda event, _: [BarEdge(_label(event.run, event.round))],
    "RoundEnded": _round_ended,
    "RunCollected": _collected,
}
