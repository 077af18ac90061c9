"""The real decisions without a server, and the wire without an agent."""

import itertools

import grpc

from eventstore.status import StatusError
from runtime.coordination import Config, methods
from runtime.coordination.config import config_proto
from runtime.coordination.decide import attempts, barriers, tasks
from runtime.coordination.decide.attempts import Registration
from runtime.coordination.decide.barriers import Arrival
from runtime.coordination.decide.checks import Caller, current
from runtime.coordination.state import MACHINE
from runtime.wire.calls import from_grpc
from runtime.wire.client.dialing import PLAINTEXT, UNHURRIED
from tests.support.machines import PureHost

SECOND = 1_000_000


def name(index):
    return f"worker/{index}"


class Job(PureHost):
    def __init__(self, size, **settings):
        super().__init__(MACHINE)
        self.config = config_proto(Config(jobs={"worker": size}, **settings))
        self.now = 0
        self._services = itertools.count(1000)

    @property
    def attempt(self):
        return self.state.attempt

    def decide(self, rule):
        reply = self.execute(lambda state, _, now: rule(state), None, self.now)
        if isinstance(reply, StatusError):
            raise reply
        return reply

    def act(self, rule, *arguments, caller=Caller()):  # noqa: B008
        return self.decide(lambda state: rule(current(state, caller), *arguments))

    def register(self, index, incarnation, attempt=""):
        service = next(self._services)
        request = Registration(name(index), incarnation, attempt, False, self.config, service)
        return self.decide(lambda state: attempts.register(state, request, self.now))

    def register_all(self, first=1, attempt=""):
        for index in range(self.config.jobs[0].tasks):
            service = self.register(index, first + index, attempt)
        return service

    def arrive(self, index, counter=0, members=(), barrier="b", call=0):
        arrival = Arrival(barrier, counter, name(index), list(map(name, members)), 10_000)
        return self.act(barriers.arrive, Caller(call=call), arrival, self.now)

    def passed(self, counter=0, barrier="b"):
        return barriers.outcome(self.attempt, barrier, counter)

    def beat(self, index, incarnation):
        caller = Caller(incarnation=incarnation)
        self.act(tasks.heartbeat, caller, name(index), self.now, caller=caller)

    def expire(self, index):
        self.act(tasks.expire, (name(index), self.attempt.tasks[name(index)].incarnation), 10)

    def wait(self, seconds):
        self.now += seconds * SECOND
        for barrier in list(self.attempt.open_barriers):
            self.execute(tasks.expire_barrier, barrier, self.now)

    def shut_down(self, index, caller=Caller()):  # noqa: B008
        self.decide(lambda state: tasks.shut_down(state, caller, name(index), self.now))
        return tasks.has_shut_down(self.state, caller, name(index))


class Wire:
    """Makes calls as a stock agent does: once, and with nothing added."""

    def __init__(self, address, dialect=methods.TF):
        self.channel = PLAINTEXT.channel(address, UNHURRIED)
        self._dialect = dialect

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def __call__(self, method, request, *, call=None, reply=None, timeout=60):
        stub = self.channel.unary_unary(self._dialect + (call or methods.name_of(method.path)))
        data = request if isinstance(request, bytes) else request.SerializeToString()
        try:
            return (reply or method.response).FromString(stub(data, timeout=timeout))
        except grpc.RpcError as error:
            raise from_grpc(error) from None
