"""The calls that a worker serves."""

from runtime.wire.calls import Method
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock

_STOCK = "/tensorflow.WorkerService/"
GET_STATUS = Method(_STOCK + "GetStatus", stock.GetStatusRequest, stock.GetStatusResponse)
CREATE_SESSION = Method(
    _STOCK + "CreateWorkerSession",
    stock.CreateWorkerSessionRequest,
    stock.CreateWorkerSessionResponse,
)
DELETE_SESSION = Method(
    _STOCK + "DeleteWorkerSession",
    stock.DeleteWorkerSessionRequest,
    stock.DeleteWorkerSessionResponse,
)
LOGGING = Method(_STOCK + "Logging", stock.LoggingRequest, stock.LoggingResponse)

_OURS = "/perdure.sessions.Sessions/"
UPDATE_SESSION = Method(
    _OURS + "UpdateSession", ours.UpdateSessionRequest, ours.UpdateSessionResponse
)
LOOK_UP_SESSION = Method(_OURS + "LookUpSession", ours.LookUpSessionRequest, ours.SessionView)
LIST_SESSIONS = Method(_OURS + "ListSessions", ours.ListSessionsRequest, ours.ListSessionsResponse)
RESET_DEFAULTS = Method(
    _OURS + "ResetDefaults", ours.ResetDefaultsRequest, ours.ResetDefaultsResponse
)
