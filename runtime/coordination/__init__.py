"""Keys, barriers and failure detection for the processes of a job, on a coordinator that can die.

    with Agent() as agent:
        agent.initialize("worker", rank, Config(), "127.0.0.1:6060")
        agent.connect()
        agent.insert(f"address/{rank}", my_address)
        agent.barrier("ready", timeout=60)
        addresses = agent.directory("address")

The names below are public. The modules of this package are not.
"""

from typing import TYPE_CHECKING

from eventstore.status import Code, StatusError
from runtime.cluster.names import Task
from runtime.exports import lazy_exports

if TYPE_CHECKING:
    from runtime.coordination.client.agent import Agent
    from runtime.coordination.client.connections import Client, ClientCache
    from runtime.coordination.config import Config
    from runtime.coordination.results import Roster, TaskStatus

__all__ = [
    "Agent",
    "Client",
    "ClientCache",
    "Code",
    "Config",
    "Roster",
    "StatusError",
    "Task",
    "TaskStatus",
]
_MODULES = ".config", ".results", ".client.connections", ".client.agent"
__getattr__ = lazy_exports(__name__, __all__, *_MODULES)
