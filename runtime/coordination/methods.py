"""The calls of the coordination service: TensorFlow's, which our agent uses too, and our own."""

from runtime.wire.calls import REGISTER_CLIENT as _REGISTER_CLIENT
from runtime.wire.calls import Method
from runtime.wire.pb import coordination_pb2 as pb
from runtime.wire.pb import rendezvous_pb2 as nodes
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse

TF = "/tensorflow.CoordinationService/"
XLA = "/xla.coordination.CoordinationService/"
OURS = "/perdure.coordination.Coordinator/"
RENDEZVOUS = "/perdure.coordination.Rendezvous/"

REGISTER = Method(f"{TF}RegisterTask", pb.IncarnationRequest, pb.IncarnationResponse)
HEARTBEAT = Method(f"{TF}Heartbeat", pb.IncarnationRequest, pb.IncarnationResponse)
WAIT_FOR_ALL = Method(f"{TF}WaitForAllTasks", pb.WaitForAllTasksRequest, pb.WaitForAllTasksResponse)
SHUT_DOWN = Method(f"{TF}ShutdownTask", pb.TaskRequest, pb.Empty)
RESET = Method(f"{TF}ResetTask", pb.TaskRequest, pb.Empty, needs_id=True)
POLL = Method(f"{TF}PollForError", pb.TaskRequest, pb.Empty)
REPORT_ERROR = Method(f"{TF}ReportErrorToService", pb.ReportErrorRequest, pb.Empty, needs_id=True)
PUSH_ERROR = Method(f"{TF}ReportErrorToTask", pb.PushErrorRequest, pb.Empty)
TASK_STATES = Method(f"{TF}GetTaskState", pb.GetTaskStateRequest, pb.TaskStates)
WATCH = Method(f"{TF}WatchJobState", pb.WatchRequest, pb.TaskStates)
ALIVE = Method(f"{TF}GetAliveTasks", pb.AliveRequest, pb.AliveResponse)
INSERT = Method(f"{TF}InsertKeyValue", pb.InsertRequest, pb.Empty, needs_id=True)
GET = Method(f"{TF}GetKeyValue", pb.KeyRequest, pb.EntryResponse)
TRY_GET = Method(f"{TF}TryGetKeyValue", pb.KeyRequest, pb.EntryResponse)
INCREMENT = Method(f"{TF}IncrementKeyValue", pb.IncrementRequest, pb.EntryResponse, needs_id=True)
DIRECTORY = Method(f"{TF}GetKeyValueDir", pb.KeyRequest, pb.DirectoryResponse)
DELETE = Method(f"{TF}DeleteKeyValue", pb.KeyRequest, pb.Empty, needs_id=True)
BARRIER = Method(f"{TF}Barrier", pb.BarrierRequest, pb.BarrierResponse)
CANCEL_BARRIER = Method(f"{TF}CancelBarrier", pb.CancelBarrierRequest, pb.Empty, needs_id=True)

# Answered only by a coordinator that is able to serve.
PING = Method(f"{OURS}Ping", pb.Empty, pb.Empty)
# On a worker that leads the service, the usual path gives out ids of the worker's own stream.
REGISTER_CLIENT = Method(
    f"{OURS}RegisterClient", _REGISTER_CLIENT.request, _REGISTER_CLIENT.response
)
CHANGE_STORE = Method(f"{OURS}ChangeStore", StoreRequest, StoreResponse, needs_id=True)
READ_STORE = Method(f"{OURS}ReadStore", StoreRequest, StoreResponse)

JOIN = Method(f"{RENDEZVOUS}Join", nodes.JoinRequest, nodes.JoinResponse)
BEAT = Method(f"{RENDEZVOUS}Beat", nodes.BeatRequest, nodes.BeatResponse)
REPORT = Method(f"{RENDEZVOUS}Report", nodes.ReportRequest, pb.Empty, needs_id=True)
LEAVE = Method(f"{RENDEZVOUS}Leave", nodes.LeaveRequest, pb.Empty)
CHANGE_ROUND_STORE = Method(f"{RENDEZVOUS}ChangeStore", StoreRequest, StoreResponse, needs_id=True)
READ_ROUND_STORE = Method(f"{RENDEZVOUS}ReadStore", StoreRequest, StoreResponse)


def name_of(path: str) -> str:
    """What a call is named in either dialect."""
    return path.rpartition("/")[2]


# The state itself tells a repeat of any other call from a new one.
NEED_IDS = frozenset(
    name_of(method.path)
    for method in list(vars().values())
    if isinstance(method, Method) and method.needs_id
)
