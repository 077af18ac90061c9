"""The calls about graphs, all of which are TensorFlow's."""

from runtime.wire.calls import Method
from runtime.wire.pb import worker_pb2 as pb

STOCK = "/tensorflow.WorkerService/"

REGISTER_GRAPH = Method(STOCK + "RegisterGraph", pb.RegisterGraphRequest, pb.RegisterGraphResponse)
DEREGISTER_GRAPH = Method(
    STOCK + "DeregisterGraph", pb.DeregisterGraphRequest, pb.DeregisterGraphResponse
)
RUN_GRAPH = Method(STOCK + "RunGraph", pb.RunGraphRequest, pb.RunGraphResponse)
CLEANUP_GRAPH = Method(STOCK + "CleanupGraph", pb.CleanupGraphRequest, pb.CleanupGraphResponse)
CLEANUP_ALL = Method(STOCK + "CleanupAll", pb.CleanupAllRequest, pb.CleanupAllResponse)
RECV_TENSOR = Method(STOCK + "RecvTensor", pb.RecvTensorRequest, pb.RecvTensorResponse)
MARK_RECV_FINISHED = Method(
    STOCK + "MarkRecvFinished", pb.MarkRecvFinishedRequest, pb.MarkRecvFinishedResponse
)
