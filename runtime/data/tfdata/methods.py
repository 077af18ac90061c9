"""The calls of the stock tf.data service, under TensorFlow's own paths."""

from dataclasses import replace

from runtime.wire.calls import Method, Req, Resp
from runtime.wire.pb import stock_data_pb2 as pb


def _dispatcher(name: str, request: type[Req], response: type[Resp]) -> Method[Req, Resp]:
    return Method(f"/tensorflow.data.DispatcherService/{name}", request, response)


GET_VERSION = _dispatcher("GetVersion", pb.Empty, pb.GetVersionResponse)
GET_CONFIG = _dispatcher("GetDataServiceConfig", pb.Empty, pb.GetConfigResponse)
GET_WORKERS = _dispatcher("GetWorkers", pb.Empty, pb.GetWorkersResponse)
REGISTER_DATASET = _dispatcher("GetOrRegisterDataset", pb.RegisterDatasetRequest, pb.DatasetId)
GET_METADATA = _dispatcher("GetDataServiceMetadata", pb.DatasetId, pb.GetMetadataResponse)
GET_GRAPH = _dispatcher("GetDatasetDef", pb.DatasetId, pb.GetDatasetDefResponse)
DISABLE_COMPRESSION = _dispatcher(
    "DisableCompressionAtRuntime", pb.DisableCompressionRequest, pb.DisableCompressionResponse
)
OPEN_JOB = _dispatcher("GetOrCreateJob", pb.JobRequest, pb.JobId)
JOIN_ITERATION = _dispatcher("GetOrCreateIteration", pb.IterationRequest, pb.ClientId)
CLIENT_HEARTBEAT = _dispatcher(
    "ClientHeartbeat", pb.ClientHeartbeatRequest, pb.ClientHeartbeatResponse
)
RELEASE_CLIENT = _dispatcher("ReleaseIterationClient", pb.ClientId, pb.Empty)
MAYBE_REMOVE_TASK = _dispatcher(
    "MaybeRemoveTask", pb.MaybeRemoveTaskRequest, pb.MaybeRemoveTaskResponse
)
WORKER_HEARTBEAT = _dispatcher(
    "WorkerHeartbeat", pb.WorkerHeartbeatRequest, pb.WorkerHeartbeatResponse
)
WORKER_UPDATE = _dispatcher("WorkerUpdate", pb.WorkerUpdateRequest, pb.Empty)
GET_SPLIT = replace(_dispatcher("GetSplit", pb.GetSplitRequest, pb.GetSplitResponse), needs_id=True)
SNAPSHOT_CALLS = [
    _dispatcher(name, pb.Empty, pb.Empty)
    for name in ("Snapshot", "GetSnapshotSplit", "GetSnapshotStreams")
]

_WORKER = "/tensorflow.data.WorkerService"
PROCESS_TASK = Method(f"{_WORKER}/ProcessTask", pb.ProcessTaskRequest, pb.Empty)
GET_WORKER_TASKS = Method(f"{_WORKER}/GetWorkerTasks", pb.Empty, pb.Empty)  # We read no field.
GET_ELEMENT = Method(f"{_WORKER}/GetElement", pb.GetElementRequest, pb.GetElementResponse)
