"""How events change what only shared iterations have."""

import copy

from runtime.data.dispatcher.state.machine import MACHINE
from runtime.data.dispatcher.state.model import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb

# A task's draws are remembered as ranges, so that they can be issued again. Part of the format.
MAX_DRAWN_RANGES = 1 << 18


def share(state: State, event: pb.IterationOpened) -> None:
    state.sharing[event.iteration] = copy.deepcopy(event.sharing)
    state.stock_job(event.job).iterations[event.sharing.repetition] = event.iteration


def unshare(state: State, event: pb.IterationClosed) -> None:
    repetition = state.sharing.pop(event.iteration).repetition
    iterations = state.stock_job(event.job).iterations
    if event.outcome == data.OUTCOME_FINISHED:
        iterations[repetition] = 0
    else:
        del iterations[repetition]  # Asking for it again starts afresh.


def enlist(state: State, task: data.TaskDef) -> None:
    sharing = state.sharing[task.iteration]
    sharing.wants_spare = False
    # Coordinated readers must all take up a new task in the same round.
    is_coordinated = state.settings_of(task.iteration).HasField("consumers")
    if is_coordinated and state.iterations[task.iteration].readers:
        sharing.joining.add(task=task.task, round=1)
    else:
        sharing.members.add(task=task.task)


def credit(state: State, task: data.TaskDef) -> None:
    sharing = state.sharing[task.iteration]
    if task.worker not in sharing.completed_by:
        sharing.completed_by.append(task.worker)
    if task.stock.shard in sharing.shards_left:
        sharing.shards_left.remove(task.stock.shard)


def delist(state: State, task: data.TaskDef) -> None:
    sharing = state.sharing[task.iteration]
    sharing.drawn.pop(task.task, None)
    for members in (sharing.members, sharing.joining):
        for member in [member for member in members if member.task == task.task]:
            members.remove(member)


@MACHINE.applies(pb.CompressionDecided, lambda e: [f"dataset:{e.dataset}"])
def _compression_decided(state: State, event: pb.CompressionDecided) -> None:
    state.compression_disabled[event.dataset] = event.disabled


@MACHINE.applies(pb.SplitDrawn, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _split_drawn(state: State, event: pb.SplitDrawn) -> None:
    sharing = state.sharing[event.iteration]
    sharing.draws += 1
    cursor = sharing.cursors[event.source]
    if event.again:
        sharing.wants_spare = True
        sharing.requeued[0].start += 1
        if sharing.requeued[0].start == sharing.requeued[0].stop:
            del sharing.requeued[0]
    else:
        if event.repetition != cursor.repetition:
            _forget_repetition(sharing, event.source)
        cursor.repetition, cursor.next_split = event.repetition, event.split + 1
    drawn = sharing.drawn[event.task]
    last = drawn.splits[-1] if drawn.splits else None
    if last is not None and last.stop == event.split and last.source == event.source:
        last.stop += 1
    elif len(drawn.splits) < MAX_DRAWN_RANGES:
        drawn.splits.add(source=event.source, start=event.split, stop=event.split + 1)
    else:
        drawn.has_more = True


def _forget_repetition(sharing: pb.Sharing, source: int) -> None:
    for drawn in sharing.drawn.values():
        others = [copy.deepcopy(splits) for splits in drawn.splits if splits.source != source]
        drawn.has_more |= len(others) < len(drawn.splits)
        del drawn.splits[:]
        drawn.splits.extend(others)


@MACHINE.applies(
    pb.SplitsOrphaned,
    lambda e: [f"iteration:{e.iteration}", f"job:{e.job}", f"task:{e.task}", f"worker:{e.worker}"],
)
def _splits_orphaned(state: State, event: pb.SplitsOrphaned) -> None:
    sharing = state.sharing[event.iteration]
    sharing.drawn.pop(event.task, None)
    if event.reissued:
        sharing.requeued.extend(event.splits)
        sharing.wants_spare = True
    elif event.HasField("shard"):
        sharing.shards_left.remove(event.shard)


@MACHINE.applies(pb.JoinPostponed, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _join_postponed(state: State, event: pb.JoinPostponed) -> None:
    joining = state.sharing[event.iteration].joining[0]
    joining.round = event.round
    joining.postponements += 1
    del joining.promised[:]


@MACHINE.applies(pb.JoinPromised, lambda e: [f"iteration:{e.iteration}", f"task:{e.task}"])
def _join_promised(state: State, event: pb.JoinPromised) -> None:
    sharing = state.sharing[event.iteration]
    joining = sharing.joining[0]
    joining.promised.append(event.reader)
    if len(joining.promised) == state.settings_of(event.iteration).consumers:
        sharing.members.add(task=joining.task, round=joining.round)
        del sharing.joining[0]


MACHINE.notes(pb.JobWarning, lambda e: [f"job:{e.job}"])
