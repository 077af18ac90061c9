"""One session on every task of a cluster, and the graphs registered in it."""

import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from eventstore.status import Code, StatusError
from runtime.cluster.names import Task, on_task
from runtime.cluster.spec import ClusterSpec, Jobs
from runtime.errors import invalid, invalid_argument
from runtime.graphs import methods
from runtime.sessions import methods as session_methods
from runtime.sessions.client import WorkerClient
from runtime.sessions.graph import Node
from runtime.sessions.results import Device
from runtime.sessions.subgraphs import Subgraph
from runtime.wire.addresses import parse_addresses
from runtime.wire.pb import worker_pb2 as stock

MAX_SUBGRAPHS = 1024
_CALLS_PER_IDLE_TIMEOUT = 4
FAREWELL_SECONDS = 5.0  # For tidying up on a task, which may be gone for good.


def new_id() -> int:
    return 1 + secrets.randbelow(2**63 - 1)


class _Member(WorkerClient):
    """The session's connection to one task."""

    def __init__(self, task: Task, address: str, handle: str, timeout: float) -> None:
        super().__init__(address, timeout=timeout)
        self.address = address
        self.finished_steps: deque[int] = deque()
        self._handle = handle
        self._closed = threading.Event()
        try:
            own = self.devices()[0]
        except BaseException:
            self.close()
            raise
        self.device = replace(own, name=on_task(own.name, str(task)))

    def close(self) -> None:
        self._closed.set()
        super().close()

    def _created(self, reply: stock.CreateWorkerSessionResponse) -> None:
        def keep_alive() -> None:
            while not self._closed.wait(reply.idle_timeout_seconds / _CALLS_PER_IDLE_TIMEOUT):
                with suppress(StatusError):  # The user's own next call meets the same error.
                    self.get_session(self._handle)

        if reply.idle_timeout_seconds:
            threading.Thread(target=keep_alive, name="perdure-keep-alive", daemon=True).start()

    def move(self, address: str) -> None:
        if address != self.address:
            self._peer.move(parse_addresses(address))
            self.address = address

    def register(self, graph_def: bytes) -> str:
        request = stock.RegisterGraphRequest(
            session_handle=self._handle, create_worker_session_called=True, graph_def=graph_def
        )
        return self._peer.call(methods.REGISTER_GRAPH, request).graph_handle

    def deregister(self, handle: str) -> None:
        request = stock.DeregisterGraphRequest(
            session_handle=self._handle, create_worker_session_called=True, graph_handle=handle
        )
        with suppress(StatusError):
            self._peer.call(methods.DEREGISTER_GRAPH, request, timeout=FAREWELL_SECONDS)

    def run(self, request: stock.RunGraphRequest, *, is_light: bool) -> stock.RunGraphResponse:
        request.session_handle, request.create_worker_session_called = self._handle, True
        request.request_id = new_id()
        with suppress(IndexError):
            while True:
                request.finished_step_ids.append(self.finished_steps.popleft())
        return self._peer.call(methods.RUN_LIGHT_GRAPH if is_light else methods.RUN_GRAPH, request)

    def clean_up(self, step_id: int) -> None:
        request = stock.CleanupGraphRequest(step_id=step_id)
        try:
            self._peer.call(methods.CLEANUP_GRAPH, request, timeout=FAREWELL_SECONDS)
        except StatusError:
            self.finished_steps.append(step_id)

    def leave(self) -> None:
        request = stock.DeleteWorkerSessionRequest(session_handle=self._handle)
        with self, suppress(StatusError):
            self._peer.call(session_methods.DELETE_SESSION, request, timeout=FAREWELL_SECONDS)


class ClusterSession:
    def __init__(self, *, master_task: str | None, isolated: bool, timeout: float) -> None:
        self.handle = secrets.token_hex(8)
        self.incarnation = new_id()
        self.isolated = isolated
        self._master_task, self._timeout = master_task, timeout
        self._members: dict[Task, _Member] = {}
        self._subgraphs: OrderedDict[tuple[Node, ...], Subgraph] = OrderedDict()
        self._updating = threading.Lock()
        self._caching = threading.Lock()
        self._is_closed = False

    def update(self, cluster: Jobs | str) -> None:
        jobs = {"ps": [cluster]} if isinstance(cluster, str) else cluster
        with invalid_argument():
            spec = ClusterSpec.from_jobs(jobs)
        if not spec:
            raise invalid('the cluster has no tasks. Write it like {"ps": ["host0:2222"]}.')
        with self._updating:
            self._check_open()
            staying = [member for task, member in self._members.items() if task in spec]
            for task in self._members.keys() & spec:
                self._members[task].move(spec[task])
            for task in sorted(spec.keys() - self._members):
                self._join(task, spec[task], jobs)
            for member in staying:
                member.update_session(self.handle, cluster=jobs)
            leaving = {task: self._members.pop(task) for task in self._members.keys() - spec}
            with self._caching:
                stale = [
                    key for key, each in self._subgraphs.items() if each.tasks & leaving.keys()
                ]
            self._forget_subgraphs(stale)
            for member in leaving.values():
                member.leave()

    def close(self) -> None:
        self._is_closed = True
        while self._members:
            self._members.popitem()[1].leave()

    def member(self, task: Task) -> _Member:
        self._check_open()
        if task not in self._members:
            tasks = ", ".join(f"{each.job}:{each.index}" for each in sorted(self._members)[:20])
            raise invalid(f"the session has no task {task.job}:{task.index}. It has {tasks}.")
        return self._members[task]

    def first_task(self) -> Task:
        self._check_open()
        return min(self._members, key=lambda task: (task.job != "ps", task))

    def subgraph(self, fetches: Sequence[Node]) -> Subgraph:
        """Registered at its first use."""
        if not fetches or not all(isinstance(node, Node) for node in fetches):
            raise invalid("a run needs a Node to fetch, or a list of them.")
        key = tuple(fetches)
        with self._caching:
            if key in self._subgraphs:
                self._subgraphs.move_to_end(key)
                return self._subgraphs[key]
        graph = fetches[0].graph
        if any(node.graph is not graph for node in fetches):
            raise invalid("a run is of one graph, on one task. Run each in turn, in one Step.")
        subgraph = Subgraph(fetches, graph._task or self.first_task(), self._device_of)
        member = self.member(subgraph.task)
        subgraph.handle = member.register(subgraph.graph_def.SerializeToString())
        with self._caching:
            first = self._subgraphs.setdefault(key, subgraph)
            oldest = list(islice(self._subgraphs, max(0, len(self._subgraphs) - MAX_SUBGRAPHS)))
        if first is not subgraph:
            member.deregister(subgraph.handle)
        self._forget_subgraphs(oldest)
        return first

    def _device_of(self, task: Task) -> Device:
        return self.member(task).device

    def _join(self, task: Task, address: str, jobs: Jobs) -> None:
        member = _Member(task, address, self.handle, self._timeout)
        try:
            for other, known in self._members.items():
                if known.device.incarnation == member.device.incarnation:
                    raise invalid(f"{task} and {other} are one worker. Give each task its own.")
            member.create_session(
                self.handle,
                cluster=jobs,
                job=task.job,
                task=task.index,
                isolated=self.isolated,
                master_task=self._master_task,
                master_incarnation=self.incarnation if self._master_task else None,
            )
        except BaseException:
            member.close()
            raise
        self._members[task] = member

    def _forget_subgraphs(self, keys: Sequence[tuple[Node, ...]]) -> None:
        with self._caching:
            forgotten = [self._subgraphs.pop(key) for key in keys if key in self._subgraphs]
        for subgraph in forgotten:
            if (member := self._members.get(subgraph.task)) is not None:
                member.deregister(subgraph.handle)

    def _check_open(self) -> None:
        if self._is_closed:
            raise StatusError(Code.FAILED_PRECONDITION, "the session is closed. Open a new one.")
