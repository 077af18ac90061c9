"""The calls of the eager service, and how they name sessions and steps."""

from google.protobuf.empty_pb2 import Empty

from runtime.graphs.keys import CONTEXT_PREFIX
from runtime.wire.calls import Method
from runtime.wire.pb import eager_pb2 as pb

EAGER = "/tensorflow.eager.EagerService/"

CREATE_CONTEXT = Method(
    EAGER + "CreateContext", pb.CreateContextRequest, pb.CreateContextResponse, needs_id=True
)
UPDATE_CONTEXT = Method(
    EAGER + "UpdateContext", pb.UpdateContextRequest, pb.UpdateContextResponse, needs_id=True
)
CLOSE_CONTEXT = Method(EAGER + "CloseContext", pb.CloseContextRequest, Empty, needs_id=True)
KEEP_ALIVE = Method(EAGER + "KeepAlive", pb.ContextRequest, pb.KeepAliveResponse)
WAIT_QUEUE_DONE = Method(EAGER + "WaitQueueDone", pb.ContextRequest, Empty)
ENQUEUE = Method(EAGER + "Enqueue", pb.EnqueueRequest, pb.EnqueueResponse)
STREAMING_ENQUEUE = Method(EAGER + "StreamingEnqueue", pb.EnqueueRequest, pb.EnqueueResponse)
RUN_COMPONENT = Method(
    EAGER + "RunComponentFunction", pb.RunComponentFunctionRequest, pb.QueueResponse
)

# Ops by which a caller copies one tensor between tasks, outside any function.
COPIES = ("_Send", "_Recv")


def session_of(context_id: int) -> str:
    return f"{CONTEXT_PREFIX}{context_id:016x}"


def shared_step(context_id: int, operation: pb.Operation) -> int | None:
    """The step in which other tasks know the operation's tensors, if it has any."""
    if operation.is_component_function and operation.func_step_id:
        return operation.func_step_id
    if operation.name in COPIES:
        return context_id - 2**64 * (context_id >= 2**63)
    return None
