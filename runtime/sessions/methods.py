"""The calls that a worker serves."""

from dataclasses import replace

from runtime.graphs.methods import STOCK
from runtime.wire.calls import Method
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.coordination_pb2 import Empty
from runtime.wire.pb.worker_coordination_pb2 import TeardownRequest

GET_STATUS = Method(STOCK + "GetStatus", stock.GetStatusRequest, stock.GetStatusResponse)
CREATE_SESSION = Method(
    STOCK + "CreateWorkerSession",
    stock.CreateWorkerSessionRequest,
    stock.CreateWorkerSessionResponse,
    needs_id=True,
)
DELETE_SESSION = Method(
    STOCK + "DeleteWorkerSession",
    stock.DeleteWorkerSessionRequest,
    stock.DeleteWorkerSessionResponse,
    needs_id=True,
)
LOGGING = Method(STOCK + "Logging", stock.LoggingRequest, stock.LoggingResponse)
SWITCH_LOGGING = replace(LOGGING, needs_id=True)  # The same call also just reads logs.

_OURS = "/perdure.sessions.Sessions/"
UPDATE_SESSION = Method(
    _OURS + "UpdateSession", ours.UpdateSessionRequest, ours.UpdateSessionResponse, needs_id=True
)
LOOK_UP_SESSION = Method(_OURS + "LookUpSession", ours.LookUpSessionRequest, ours.SessionView)
LIST_SESSIONS = Method(_OURS + "ListSessions", ours.ListSessionsRequest, ours.ListSessionsResponse)
TEAR_DOWN_COORDINATION = Method(
    _OURS + "TearDownCoordination", TeardownRequest, Empty, needs_id=True
)
RESET_DEFAULTS = Method(
    _OURS + "ResetDefaults", ours.ResetDefaultsRequest, ours.ResetDefaultsResponse, needs_id=True
)
