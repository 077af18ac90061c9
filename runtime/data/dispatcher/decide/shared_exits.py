"""What becomes of a shared iteration when one of its tasks dies, or a client leaves."""

from google.protobuf.message import Message

from runtime.data.dispatcher.decide.iterations import ending
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb


def has_drawn(state: State, task: data.TaskDef) -> bool:
    return task.iteration in state.sharing and task.task in state.sharing[task.iteration].drawn


def orphaning(policy: Policy, state: State, task: data.TaskDef) -> list[Message]:
    """What becomes of a dead task's work. Nobody reports what was delivered, so it is all of it."""
    sharing = state.sharing.get(task.iteration)
    if sharing is None or not (sharing.shards or has_drawn(state, task)):
        return []
    event = pb.SplitsOrphaned(
        iteration=task.iteration,
        job=sharing.job,
        task=task.task,
        worker=task.worker,
        # Several sources advance in step, and one's splits cannot be repeated without the others'.
        reissued=policy.reissue and len(sharing.cursors) <= 1,
    )
    reason = ""
    if sharing.shards:
        event.shard = task.stock.shard
    else:
        drawn = sharing.drawn[task.task]
        event.splits.extend(drawn.splits)
        if drawn.has_more:
            reason = "it also drew splits in an earlier repetition, or too many to remember"
    if not event.reissued:
        reason = (
            "the pipeline has several sources" if policy.reissue else "--on-worker-loss is drop"
        )
    text = f"elements that worker {task.worker} had yet to send may be lost, because {reason}"
    return [event, pb.JobWarning(job=sharing.job, text=text)] if reason else [event]


def retiring(
    policy: Policy, state: State, task: data.TaskDef, reason: pb.TaskRetired.Reason
) -> list[Message]:
    retired = pb.TaskRetired(task=task.task, worker=task.worker, reason=reason)
    return [*orphaning(policy, state, task), retired]


def consumers_of(state: State, task: int) -> int | None:
    """How many must agree before the task can leave. None if it has left."""
    known = state.tasks.get(task)
    if known is None or known.iteration not in state.sharing:
        return None
    return int(state.settings_of(known.iteration).consumers)


def is_in_rotation(state: State, task: data.TaskDef) -> bool:
    """Whether consumers are taking turns at this task, so that only they can retire it."""
    if not (consumers_of(state, task.task) and state.iterations[task.iteration].readers):
        return False
    return any(member.task == task.task for member in state.sharing[task.iteration].members)


def leaving(state: State, reader: pb.Reader, reason: pb.ReaderClosed.Reason) -> list[Message]:
    name = reader.info.job
    closed = pb.ReaderClosed(reader=reader.reader, job=name, reason=reason)
    if state.stock_job(name).settings.HasField("name") or len(state.jobs[name].readers) > 1:
        return [closed]
    return [closed, *dropping(state, name)]  # Without a name, nobody else can find it.


def dropping(state: State, name: str) -> list[Message]:
    iterations = sorted(filter(None, state.stock_job(name).iterations.values()))
    stopped = [e for number in iterations for e in ending(state, number, data.OUTCOME_STOPPED)]
    return [*stopped, pb.JobDropped(job=name)]
