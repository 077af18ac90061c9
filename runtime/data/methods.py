"""The calls of the data service."""

from runtime.wire.calls import Method
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.pb.stock_data_pb2 import DatasetId

_DISPATCHER = "/perdure.data.Dispatcher"
WORKER_HEARTBEAT = Method(
    f"{_DISPATCHER}/WorkerHeartbeat", pb.WorkerHeartbeatRequest, pb.WorkerHeartbeatResponse
)
GET_DATASET = Method(f"{_DISPATCHER}/GetDataset", pb.GetDatasetRequest, pb.DatasetDef, is_slow=True)
REGISTER_DATASET = Method(f"{_DISPATCHER}/RegisterDataset", pb.DatasetDef, DatasetId)
OPEN_READER = Method(f"{_DISPATCHER}/OpenReader", pb.OpenReaderRequest, pb.OpenReaderResponse)
REPORT = Method(f"{_DISPATCHER}/Report", pb.ReportRequest, pb.Done)
COMMIT = Method(f"{_DISPATCHER}/Commit", pb.CommitRequest, pb.Done, needs_id=True)
CLOSE_READER = Method(f"{_DISPATCHER}/CloseReader", pb.CloseReaderRequest, pb.Done)
OPEN_ITERATION = Method(
    f"{_DISPATCHER}/OpenIteration", pb.OpenIterationRequest, pb.OpenIterationResponse
)
ADVANCE = Method(f"{_DISPATCHER}/Advance", pb.AdvanceRequest, pb.AdvanceResponse)
CLOSE_ITERATION = Method(f"{_DISPATCHER}/CloseIteration", pb.CloseIterationRequest, pb.Done)
DELETE = Method(f"{_DISPATCHER}/Delete", pb.DeleteRequest, pb.Done, needs_id=True)
RESCALE = Method(f"{_DISPATCHER}/Rescale", pb.RescaleRequest, pb.RescaleResponse, needs_id=True)

_WORKER = "/perdure.data.DataWorker"
PROCESS_TASK = Method(f"{_WORKER}/ProcessTask", pb.ProcessTaskRequest, pb.Done)
GET_WORKER_TASKS = Method(
    f"{_WORKER}/GetWorkerTasks", pb.GetWorkerTasksRequest, pb.GetWorkerTasksResponse
)
GIVE_PROGRAM = Method(f"{_WORKER}/GiveProgram", pb.GiveProgramRequest, pb.Done, is_slow=True)
READ = Method(f"{_WORKER}/Read", pb.ReadRequest, pb.Chunk)  # Answered by a stream of frames.
