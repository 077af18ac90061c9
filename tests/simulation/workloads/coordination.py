"""A coordinator, with tasks that share keys and a counter, and meet at barriers."""

import itertools
import time

from eventstore.status import Code, StatusError
from runtime.cluster.spec import ClusterSpec
from runtime.coordination import Config, methods
from runtime.coordination.config import config_proto
from runtime.coordination.errors import STILL_WAITING
from runtime.coordination.server.dialects import serve_coordination
from runtime.coordination.state import MACHINE
from runtime.wire.client.peer import Peer
from runtime.wire.pb import coordination_events_pb2 as events
from runtime.wire.pb import coordination_pb2 as pb
from tests.simulation.checker import DURABLE, ONCE
from tests.simulation.servers import Server
from tests.simulation.workloads.base import PATIENCE_SECONDS, Workload

STREAM = "coordinator"
TASKS = 3
BARRIERS = "a barrier passes once all have reached it, and otherwise times out"
KEYS = "a key has the value that was last set"


class Coordination(Workload):
    staged = ("barrier:lonely",)

    def __init__(self, world):
        super().__init__(world)
        config = config_proto(Config(jobs={"worker": TASKS}, register_together=True))
        self._server = Server(
            world, STREAM, MACHINE, lambda server: serve_coordination(server, config, ClusterSpec())
        )
        self._increments = 0
        self._tickets = []
        self._reached = [-1] * TASKS
        self._passed = -1
        self.checker.watchers[STREAM].append(self._see)
        for index in range(TASKS):
            self.client(f"task{index}", self._work, index)

    def conclude(self):
        expected = list(range(1, self._increments + 1))
        self.require(sorted(self._tickets) == expected, ONCE, f"increments gave {self._tickets}")

    def _see(self, event, state):
        match event:
            case events.KeyIncremented():
                detail = f"{self._increments} increments made {event.total}"
                self.require(event.total <= self._increments, ONCE, detail)
            case events.BarrierPassed(barrier="step"):
                is_due = self._passed + 1 == event.counter == min(self._reached)
                self.require(is_due, BARRIERS, f"{event.counter} passed at {self._reached}")
                self._passed = event.counter
            case events.BarrierPassed(barrier="lonely") | events.BarrierFailed(barrier="step"):
                self.require(False, BARRIERS, event)

    def _work(self, random, index):
        task = _Task(self._server, random, index)
        task.wait(methods.REGISTER, incarnation=index + 1, registering=task.id)
        for number in itertools.count():
            task.call(methods.HEARTBEAT, incarnation=index + 1, beating=task.id)
            self._take_ticket(task)
            # The first task tells the others whether this round is the last.
            if index == 0:
                word = b"stop" if self.world.is_calm else b"go"
                task.call(methods.INSERT, entry={"key": f"round/{number}", "value": word})
            word = task.wait(methods.GET, key=f"round/{number}").entry.value
            self._overwrite(task, f"own/{index}", b"%d" % number)
            self._reached[index] = number
            task.barrier("step", number, timeout_ms=1000 * round(PATIENCE_SECONDS))
            self.require(self._passed >= number, DURABLE, f"round {number} has not passed")
            if index == 0:
                task.call(methods.DELETE, key=f"round/{number}")
            if word == b"stop":
                break
            if index == 1 and number % 8 == 0:
                self._wait_in_vain(task, number // 8)
            time.sleep(random.uniform(0, 0.2))
        task.wait(methods.SHUT_DOWN, source=task.id)

    def _take_ticket(self, task):
        self._increments += 1
        ticket = int(task.call(methods.INCREMENT, key="tickets", by=1).entry.value)
        self._tickets.append(ticket)
        durable = int(self.checker.state(STREAM).attempt.keys.values.get("tickets", 0))
        self.require(durable >= ticket, DURABLE, f"increment {ticket} is not in the journal")

    def _overwrite(self, task, key, value):
        task.call(methods.INSERT, entry={"key": key, "value": value}, overwrite=True)
        found = task.call(methods.TRY_GET, key=key).entry.value
        self.require(found == value, KEYS, f"{key} is {found}, not {value}")

    def _wait_in_vain(self, task, counter):
        try:
            task.barrier("lonely", counter, timeout_ms=300)
        except StatusError as error:
            self.require(error.code is Code.DEADLINE_EXCEEDED, BARRIERS, error)
        else:
            self.require(False, BARRIERS, "one task passed alone")


class _Task:
    """Makes an agent's calls."""

    def __init__(self, server, random, index):
        self.id = pb.TaskId(job="worker", index=index)
        self._peer = Peer("coordinator", server.addresses, timeout=PATIENCE_SECONDS)
        self._random = random

    def call(self, method, **fields):
        return self._peer.call(method, self._request(method, fields))

    def barrier(self, name, counter, timeout_ms):
        self.wait(
            methods.BARRIER, barrier=name, counter=counter, source=self.id, timeout_ms=timeout_ms
        )

    def wait(self, method, **fields):
        request = self._request(method, fields)
        request.caller.hold_ms = 500
        while True:
            try:
                return self._peer.call(method, request)
            except StatusError as error:
                if STILL_WAITING not in error.payloads:
                    raise

    def _request(self, method, fields):
        caller = pb.Caller(task_incarnation=self.id.index + 1, call=self._random.getrandbits(63))
        return method.request(caller=caller, **fields)
