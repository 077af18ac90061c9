"""The calls about graphs, all of which are TensorFlow's."""

from dataclasses import replace

from runtime.wire.calls import Method
from runtime.wire.pb import worker_pb2 as pb

STOCK = "/tensorflow.WorkerService/"

REGISTER_GRAPH = Method(
    STOCK + "RegisterGraph", pb.RegisterGraphRequest, pb.RegisterGraphResponse, needs_id=True
)
DEREGISTER_GRAPH = Method(
    STOCK + "DeregisterGraph", pb.DeregisterGraphRequest, pb.DeregisterGraphResponse, needs_id=True
)
RUN_GRAPH = Method(
    STOCK + "RunGraph", pb.RunGraphRequest, pb.RunGraphResponse, needs_id=True, is_slow=True
)
RUN_LIGHT_GRAPH = replace(RUN_GRAPH, is_slow=False)  # So that it can go by the carrier.
CLEANUP_GRAPH = Method(STOCK + "CleanupGraph", pb.CleanupGraphRequest, pb.CleanupGraphResponse)
CLEANUP_ALL = Method(
    STOCK + "CleanupAll", pb.CleanupAllRequest, pb.CleanupAllResponse, needs_id=True
)
RECV_TENSOR = Method(
    STOCK + "RecvTensor", pb.RecvTensorRequest, pb.RecvTensorResponse, is_slow=True
)
MARK_RECV_FINISHED = Method(
    STOCK + "MarkRecvFinished", pb.MarkRecvFinishedRequest, pb.MarkRecvFinishedResponse
)
