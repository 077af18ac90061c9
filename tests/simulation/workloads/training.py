"""A worker, with trainers that update shared variables and a master that manages sessions."""

from functools import partial

import numpy as np

from runtime.cluster.config import DEFAULT_TASK, Placement
from runtime.cluster.spec import ClusterSpec
from runtime.graphs.service import GraphOptions
from runtime.sessions import Graph, Session, WorkerClient
from runtime.wire.pb.graphs_journal_pb2 import StepCommitted
from runtime.worker.service import SessionMgr
from runtime.worker.state import MACHINE
from tests.simulation.checker import DURABLE, ONCE
from tests.simulation.servers import Server
from tests.simulation.workloads.base import PATIENCE_SECONDS, Workload

STREAM = "worker/worker/0"
TRAINERS = 3
WHOLE = "a step's writes commit together, and no update is lost"
SESSIONS = "the sessions are those that were asked for"


class Training(Workload):
    """Each step adds one to its trainer's row of `counts`, and one to `total`."""

    def __init__(self, world):
        super().__init__(world)
        placement = Placement(DEFAULT_TASK, ClusterSpec())
        serve = partial(SessionMgr, placement=placement, options=GraphOptions())
        # A task has one address in its cluster.
        self._server = Server(world, STREAM, MACHINE, serve, has_one_address=True)
        self._begun = [0] * TRAINERS
        self.checker.watchers[STREAM].append(self._see)
        self.client("chief", self._initialise)
        self.client("master", self._manage_sessions)

    def conclude(self):
        counts = self._durable()["counts"].tolist()
        self.require(counts == self._begun, ONCE, f"{self._begun} steps made {counts}")

    def _durable(self):
        variables = self.checker.state(STREAM).graphs.variables
        return {name.name: table.array.ravel() for name, table in variables.items()}

    def _see(self, event, state):
        if isinstance(event, StepCommitted) and len(values := self._durable()) == 2:
            counts, total = values["counts"], values["total"]
            self.require(counts.sum() == total[0], WHOLE, f"{counts} do not add up to {total}")
            self.require(all(counts <= self._begun), ONCE, f"{self._begun} steps made {counts}")

    def _session(self, name):
        return Session(str(self._server.addresses[0]), master_task=name, timeout=PATIENCE_SECONDS)

    def _initialise(self, random):
        graph = Graph()
        shapes = {"counts": (TRAINERS, 1), "total": (1,)}
        assignments = [
            graph.op("AssignVariableOp", graph.variable(name, np.int64), np.zeros(shape, np.int64))
            for name, shape in shapes.items()
        ]
        with self._session("chief") as session:
            session.run(assignments)
        for index in range(TRAINERS):
            self.client(f"trainer{index}", self._train, index)

    def _train(self, random, index):
        graph = Graph()
        counts, total = graph.variable("counts", np.int64), graph.variable("total", np.int64)
        one, spare = graph.placeholder("one", np.int64), graph.placeholder("spare", np.int64)
        row = graph.op("Reshape", one, np.array([1, 1]))
        writes = [
            graph.op("ResourceScatterAdd", counts, np.array([index]), row),
            graph.op("AssignAddVariableOp", total, one),
        ]
        read, echo = graph.op("ReadVariableOp", counts, after=writes), spare + one
        session = None
        for number in self.rounds(random):
            if session is None or random.random() < 0.05:  # The trainer has restarted.
                session = self._session(f"trainer{index}")
            self._begun[index] += 1
            if random.random() < 0.2:
                with session.partial_run([read, echo]) as run:
                    seen = run.run(read, {one: [1]})
                    echoed = run.run(echo, {spare: [number]})
                self.require(echoed == number + 1, DURABLE, "a partial run lost a feed")
            else:
                seen = session.run(read, {one: [1]})
            durable = self._durable()["counts"][index]
            self.require(durable > number, DURABLE, f"step {number + 1} is not in the journal")
            self.require(seen[index] == number + 1, ONCE, f"{number + 1} steps made {seen[index]}")

    def _manage_sessions(self, random):
        client = WorkerClient(str(self._server.addresses[0]), timeout=PATIENCE_SECONDS)
        expected, incarnation = {}, 1
        for number in self.rounds(random):
            handle, peers = f"own-{random.randrange(3)}", {"ps": [f"host{number}:1"]}
            if handle not in expected:
                if random.random() < 0.2:  # The master has restarted.
                    expected, incarnation = {}, incarnation + 1
                client.create_session(
                    handle, cluster=peers, job="ps", master_task="m", master_incarnation=incarnation
                )
                expected[handle] = peers["ps"]
            elif random.random() < 0.5:
                client.update_session(handle, cluster=peers)
                expected[handle] = peers["ps"]
            else:
                client.delete_session(handle)
                del expected[handle]
            own = [session for session in client.list_sessions() if session.master_task == "m"]
            found = {session.handle: list(session.peers.values()) for session in own}
            self.require(found == expected, SESSIONS, f"found {found}, not {expected}")
