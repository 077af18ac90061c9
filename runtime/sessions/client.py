"""A blocking client for the sessions of one worker."""

from collections.abc import Iterable
from dataclasses import asdict, fields, replace

from eventstore.closing import Closing
from runtime.cluster.names import Task
from runtime.cluster.spec import ClusterSpec, Jobs
from runtime.coordination.config import Config
from runtime.errors import ConfigError, invalid_argument
from runtime.graphs.methods import CLEANUP_ALL
from runtime.sessions import methods
from runtime.sessions.results import Device, LogEntry, SessionInfo
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import Peer
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import DeviceAttributes, ServerDef
from runtime.wire.pb.worker_coordination_pb2 import TeardownRequest


class WorkerClient(Closing):
    """Talks to the `perdure worker` at `address`: `HOST:PORT`, or several with commas between.

    Each call is retried through restarts of the worker for up to `timeout` seconds, and a change
    is applied once however often it is sent. A call that fails raises `StatusError`. One client
    may be shared between threads.
    """

    def __init__(self, address: str, *, timeout: float = 60.0) -> None:
        self._peer = Peer("worker", parse_addresses(address), timeout=timeout)

    def close(self) -> None:
        """Close the connection. The sessions stay on the worker."""
        self._peer.close()

    def devices(self) -> tuple[Device, ...]:
        """The worker's own devices."""
        status = self._peer.call(methods.GET_STATUS, stock.GetStatusRequest())
        return _devices(status.device_attributes)

    def create_session(
        self,
        handle: str,
        *,
        cluster: Jobs | None = None,
        job: str | None = None,
        task: int = 0,
        isolated: bool = False,
        remote_devices: Iterable[Device] = (),
        master_task: str | None = None,
        master_incarnation: int | None = None,
        coordination: Config | None = None,
    ) -> None:
        """Create a session, unless the handle already has one.

        With a `cluster`, the session has its own peers, among which the worker is task `task` of
        `job`. With a `master_task`, the sessions of that master's earlier incarnation are
        collected first. With a `coordination` config, the worker starts an agent, and the
        service too if it is the leader, unless it has them already.
        """
        with invalid_argument():
            if bool(cluster) != (job is not None):
                raise ConfigError("`cluster` and `job` go together. Give both, or neither.")
            if bool(master_task) != (master_incarnation is not None):
                raise ConfigError(
                    "`master_task` and `master_incarnation` go together. Give both, or neither."
                )
            request = stock.CreateWorkerSessionRequest(
                session_handle=handle,
                server_def=_server_def(cluster, job, task),
                isolate_session_state=isolated,
                cluster_device_attributes=_attributes(remote_devices),
                master_task=master_task,
                master_incarnation=signed(master_incarnation or 0),
            )
            if coordination is not None:
                if not (cluster and job and coordination.leader):
                    raise ConfigError("`coordination` needs a leader, and a `cluster` that has it.")
                request.server_def.ParseFromString(
                    coordination.server_def(cluster, Task(job, task))
                )
        self._created(self._peer.call(methods.CREATE_SESSION, request))

    def _created(self, reply: stock.CreateWorkerSessionResponse) -> None:
        """For a subclass that keeps its session alive."""

    def update_session(
        self, handle: str, *, cluster: Jobs | None, remote_devices: Iterable[Device] = ()
    ) -> None:
        """Replace a session's peers. With None, it follows the worker's default cluster.

        A remote device is added if it is new, replaced if its incarnation has changed, and
        removed if its task is not in the cluster. The others stay, listed here or not.
        """
        with invalid_argument():
            request = ours.UpdateSessionRequest(
                handle=handle,
                cluster=ClusterSpec.from_jobs(cluster or {}).to_def(),
                remote_devices=_attributes(remote_devices),
            )
        self._peer.call(methods.UPDATE_SESSION, request)

    def delete_session(self, handle: str) -> None:
        """End a session and free all that it holds. A handle that has none is no error."""
        request = stock.DeleteWorkerSessionRequest(session_handle=handle)
        self._peer.call(methods.DELETE_SESSION, request)

    def get_session(self, handle: str) -> SessionInfo:
        """Look a session up. The empty handle gives the worker's default session.

        If there is none, the error is ABORTED, and says what became of it.
        """
        request = ours.LookUpSessionRequest(handle=handle)
        return _session(self._peer.call(methods.LOOK_UP_SESSION, request))

    def list_sessions(self) -> list[SessionInfo]:
        """All sessions but the default one, in order of handle."""
        sessions: list[SessionInfo] = []
        while True:
            request = ours.ListSessionsRequest(after=sessions[-1].handle if sessions else "")
            page = self._peer.call(methods.LIST_SESSIONS, request)
            sessions += map(_session, page.sessions)
            if not page.more:
                return sessions

    def reset_defaults(
        self, *, cluster: Jobs | None, job: str | None = None, task: int = 0
    ) -> None:
        """Replace the worker's default cluster and, if `job` is given, its name.

        Sessions with no cluster of their own follow the new one, under the name that they had.
        """
        with invalid_argument():
            request = ours.ResetDefaultsRequest(server_def=_server_def(cluster, job, task))
        self._peer.call(methods.RESET_DEFAULTS, request)

    def clear_variables(self, containers: Iterable[str] = ()) -> None:
        """Drop the shared variables in TensorFlow's `containers`, or else in the default one."""
        self._peer.call(CLEANUP_ALL, stock.CleanupAllRequest(container=containers))

    def teardown_coordination_agent(self) -> None:
        """Shut down the worker's coordination agent, if it has one."""
        self._peer.call(methods.TEAR_DOWN_COORDINATION, TeardownRequest(agent=True))

    def teardown_coordination_service(self) -> None:
        """Stop the coordination service, if this worker leads it. Tear down the agents first."""
        self._peer.call(methods.TEAR_DOWN_COORDINATION, TeardownRequest(service=True))

    def set_logging(self, enabled: bool) -> None:
        """Turn step logs on or off, for all sessions, present and future."""
        request = stock.LoggingRequest(enable_rpc_logging=enabled, disable_rpc_logging=not enabled)
        self._peer.call(methods.SWITCH_LOGGING, request)

    def get_logs(self, step_id: int) -> list[LogEntry]:
        """What all sessions logged for one step."""
        reply = self._peer.call(methods.LOGGING, stock.LoggingRequest(fetch_step_id=[step_id]))
        return [
            LogEntry(
                device=device.device,
                node=node.node_name,
                start_micros=node.all_start_micros,
                duration_micros=node.all_end_rel_micros,
            )
            for step in reply.step
            for device in step.step_stats.dev_stats
            for node in device.node_stats
        ]

    def clear_logs(self) -> None:
        self._peer.call(methods.LOGGING, stock.LoggingRequest(clear=True))


def _server_def(cluster: Jobs | None, job: str | None, index: int) -> ServerDef:
    server = ServerDef(cluster=ClusterSpec.from_jobs(cluster or {}).to_def())
    if job is not None:
        task = Task(job, index)
        server.job_name, server.task_index = task.job, task.index
    return server


def signed(incarnation: int) -> int:
    """TensorFlow writes the same 64 bits signed in some fields and unsigned in others."""
    if not -(2**63) <= incarnation < 2**64:
        raise ConfigError(f"the incarnation {incarnation} does not fit in 64 bits.")
    return incarnation - 2**64 if incarnation >= 2**63 else incarnation


def _attributes(devices: Iterable[Device]) -> list[DeviceAttributes]:
    unsigned = (replace(each, incarnation=signed(each.incarnation) % 2**64) for each in devices)
    return [DeviceAttributes(**asdict(device)) for device in unsigned]


def _devices(attributes: Iterable[DeviceAttributes]) -> tuple[Device, ...]:
    names = [field.name for field in fields(Device)]
    return tuple(Device(**{name: getattr(each, name) for name in names}) for each in attributes)


def _session(view: ours.SessionView) -> SessionInfo:
    session = view.session
    return SessionInfo(
        handle=session.handle,
        worker_name=session.worker_name,
        peers=dict(sorted(session.peers.items())),
        devices=_devices(view.devices),
        remote_devices=_devices(session.remote_devices),
        isolated=session.isolated,
        borrows_devices=session.borrows_devices,
        master_task=session.master_task or None,
        master_incarnation=session.master_incarnation if session.master_task else None,
        logging=view.logging,
    )
