"""Dynamic sharding: handing out splits to the tasks that ask."""

from eventstore.machine import Decision
from runtime.data.dispatcher.state import State
from runtime.errors import require
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock

_INT64 = 9  # TensorFlow's number for the type.


def get_split(
    state: State, request: stock.GetSplitRequest, now: int
) -> Decision[stock.GetSplitResponse]:
    """Each call draws one, so a stock worker loses a split whose reply it does not get.

    A source moves to a later repetition only when that is asked for. So a split can still be
    issued again after the others have been told that the source has ended.
    """
    task = state.tasks.get(request.task)
    sharing = None if task is None else state.sharing.get(task.iteration)
    if task is None or sharing is None:
        # It was retired. An error would reach the clients that have yet to hear of that.
        return Decision([], stock.GetSplitResponse(end_of_splits=True))
    require(0 <= request.source < len(sharing.cursors), f"there is no source {request.source}")
    cursor = sharing.cursors[request.source]
    source = state.datasets[task.dataset].stock.sources[request.source]
    split = cursor.next_split if request.repetition == cursor.repetition else 0
    again = bool(sharing.requeued)
    if request.repetition < cursor.repetition or (split >= source.count and not again):
        return Decision([], stock.GetSplitResponse(end_of_splits=True))
    event = pb.SplitDrawn(
        iteration=task.iteration,
        task=task.task,
        source=request.source,
        repetition=request.repetition,
        split=sharing.requeued[0].start if again else split,
        again=again,
    )
    reply = stock.GetSplitResponse()
    reply.split.dtype = _INT64
    value = source.start + event.split * source.step
    reply.split.tensor_content = value.to_bytes(8, "little", signed=True)
    return Decision([event], reply)
