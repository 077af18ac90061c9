"""The machine that replays each role's streams. All else here works by reflection."""

from typing import Any

from eventstore.errors import NewerFormatError
from eventstore.journal import StreamInfo
from eventstore.machine import Machine
from runtime.coordination.state import MACHINE as COORDINATOR
from runtime.data.dispatcher.state import MACHINE as DISPATCHER
from runtime.data.worker.state import MACHINE as DATA_WORKER
from runtime.sessions.state import MACHINE as WORKER

MACHINES: dict[str, Machine[Any]] = {
    machine.role: machine for machine in (WORKER, DISPATCHER, DATA_WORKER, COORDINATOR)
}


def machine_of(stream: StreamInfo) -> Machine[Any]:
    if stream.role not in MACHINES:
        raise NewerFormatError(
            f"stream {stream.name!r} belongs to a {stream.role!r}, a role that this release "
            "lacks. Upgrade Perdure to read it."
        )
    return MACHINES[stream.role]
