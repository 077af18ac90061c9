"""Sessions on a `perdure worker`, which outlive its process.

    with WorkerClient("127.0.0.1:2222") as worker:
        worker.create_session("train", master_task="chief", master_incarnation=1)
        print(worker.get_session("train").devices)

The names below are public. The modules of this package are not.
"""

from eventstore.status import Code, StatusError
from runtime.sessions.client import WorkerClient
from runtime.sessions.results import Device, LogEntry, SessionInfo

__all__ = ["Code", "Device", "LogEntry", "SessionInfo", "StatusError", "WorkerClient"]
