"""torchrun's rendezvous, on a Perdure coordinator."""

import atexit
import dataclasses
import math
import os
import sys
import threading
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed.elastic import rendezvous
from torch.distributed.elastic.agent.server.api import SimpleElasticAgent, WorkerState
from torch.distributed.elastic.rendezvous import RendezvousHandler, RendezvousInfo

from eventstore.status import Code, StatusError
from runtime.coordination.torchrun.member import Member, Seat
from runtime.coordination.torchrun.node import RunClosedError, Terms
from runtime.coordination.torchrun.store_relay import LOOPBACK
from runtime.errors import ConfigError, quoted
from runtime.training.launch.witness import Witness
from runtime.wire.addresses import Address, parse_address
from runtime.wire.pb.rendezvous_events_pb2 import TrainerEnded
from runtime.wire.pb.rendezvous_pb2 import LeaveRequest, ReportRequest

BACKEND = "perdure"
DEFAULT_PORT = 6060
_TIMEOUTS = ("last_call_timeout", "join_timeout", "read_timeout", "max_outage")


class Handler(RendezvousHandler):  # type: ignore[misc]
    def __init__(self, parameters: Any) -> None:
        self.agent: Any = None
        self.workers: list[Any] = []  # With their ranks in this round.
        self.is_alone = False
        self.stirred = threading.Event()  # Set when a round ends.
        self.parameters = parameters
        self._member: Member | None = None
        self._seat: Seat | None = None
        self._is_closed = False

    # What torchrun asks

    def get_backend(self) -> str:
        return BACKEND

    def get_run_id(self) -> str:
        return str(self.parameters.run_id)

    @property
    def use_agent_store(self) -> bool:
        return True

    def next_rendezvous(self, reason: str = "") -> RendezvousInfo:
        # A handler is told neither of its agent nor of its trainers, whose ends we must journal.
        caller = sys._getframe(1).f_locals.get("self")
        if self.agent is None and isinstance(caller, SimpleElasticAgent):
            self._assist(caller)
        try:
            while (found := self._try_round(reason)) is None:
                reason = "could not agree on ranks"
            return found
        except (RunClosedError, StatusError, ConfigError) as error:
            self._leave(LeaveRequest.STOPPED)
            raise self._explained(error) from None

    def num_nodes_waiting(self) -> int:
        """Anything above 0 makes the agent stop its trainers and join again."""
        return int(self._seat is not None and self._seat.round.ended is not None)

    def is_closed(self) -> bool:
        return self._is_closed

    def set_closed(self) -> None:
        self._leave(LeaveRequest.FINISHED)

    def shutdown(self) -> bool:
        state = self.agent and self.agent.get_worker_group().state
        whys = {
            None: LeaveRequest.FINISHED,
            WorkerState.SUCCEEDED: LeaveRequest.FINISHED,
            WorkerState.FAILED: LeaveRequest.FAILED,
        }
        self._leave(whys.get(state, LeaveRequest.STOPPED))
        return True

    # For an agent that knows of us

    @property
    def seat(self) -> Seat:
        assert self._seat is not None
        return self._seat

    @property
    def member(self) -> Member:
        if self._member is None:
            addresses, terms = _endpoints(self.parameters.endpoint), _terms(self.parameters)
            terms = dataclasses.replace(terms, is_alone=self.is_alone)
            self._member = Member(addresses, terms, self.stirred.set)
            atexit.register(self._leave, LeaveRequest.STOPPED)  # After a signal, nobody calls us.
            # Or a checkpoint's background process takes MASTER_ADDR for rank 0's host.
            os.environ.setdefault("DCP_USE_PREFIX_STORE", "1")
        return self._member

    def report_end(self, local_rank: int, ended: TrainerEnded) -> None:
        ended.rank = self.workers[local_rank].global_rank
        self.member.report(ReportRequest(trainer=ended), self.seat.round.number)

    # Rounds

    def _try_round(self, reason: str) -> RendezvousInfo | None:
        self._seat = seat = self.member.join(reason)
        timeout = timedelta(seconds=_terms(self.parameters).max_outage)
        store = dist.TCPStore(LOOPBACK, seat.strict_port, timeout=timeout)
        if self.agent is not None:
            # The agent does this next, and would crash if a node died meanwhile. Done here
            # first, it can be tried again, and the agent finds every key already there.
            spec = self.agent.get_worker_group().spec
            try:
                self.workers = self.agent._assign_worker_ranks(
                    store, seat.round.rank, seat.round.nodes, spec
                )
            except dist.DistError:
                return None
        address = rendezvous.RendezvousStoreInfo(LOOPBACK, seat.port)
        return RendezvousInfo(store, seat.round.rank, seat.round.nodes, address)

    def _assist(self, agent: Any) -> None:
        self.agent = agent
        start, monitor = agent._start_workers, agent._monitor_workers

        def start_and_watch(group: Any) -> Any:
            pids = start(group)
            if (context := getattr(agent, "_pcontext", None)) is not None:
                Witness(context, self.report_end)
            return pids

        agent._start_workers = start_and_watch
        agent._monitor_workers = lambda group: self.excused(monitor(group))

    def excused(self, result: Any) -> Any:
        """Trainers may fail as others are stopped to admit a node. That costs no restart."""
        ended = self.seat.round.ended
        if result.is_failed() and ended is not None and ended.makes_room:
            self.agent._remaining_restarts += 1
        return result

    def _leave(self, why: LeaveRequest.Why) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if self._member is not None and not was_closed:
            self._member.leave(why)

    def _explained(self, error: Exception) -> BaseException:
        """torchrun would bury the message under a traceback."""
        message = error.message if isinstance(error, StatusError) else str(error)
        if self.agent is not None:
            print(f"perdure: {message}", file=sys.stderr)
            return SystemExit(0 if isinstance(error, RunClosedError) and error.is_harmless else 1)
        kind = rendezvous.RendezvousError
        if isinstance(error, RunClosedError):
            kind = rendezvous.RendezvousClosedError
        elif isinstance(error, StatusError) and error.code is Code.DEADLINE_EXCEEDED:
            kind = rendezvous.RendezvousTimeoutError
        elif isinstance(error, StatusError) and error.code is Code.UNAVAILABLE:
            kind = rendezvous.RendezvousConnectionError
        explained: BaseException = kind(message)
        return explained


def _endpoints(text: str) -> list[Address]:
    if not text.strip():
        raise ConfigError(
            "--rdzv-backend perdure needs --rdzv-endpoint HOST:PORT, where `perdure coordinator` "
            "listens. On one machine, `perdure torchrun` needs neither."
        )
    return [_endpoint(part.strip()) for part in text.split(",")]


def _endpoint(text: str) -> Address:
    has_port = ":" in text and not text.endswith("]")
    return parse_address(text if has_port else f"{text}:{DEFAULT_PORT}")


def _terms(parameters: Any) -> Terms:
    terms = Terms(
        run=parameters.run_id, min_nodes=parameters.min_nodes, max_nodes=parameters.max_nodes
    )
    given: dict[str, Any] = {"host": parameters.local_addr or terms.host}
    for name in _TIMEOUTS:
        text = parameters.get(name, getattr(terms, name))
        try:
            given[name] = float(text)
        except ValueError:
            given[name] = math.nan
        if not 0 <= given[name] <= 10**9:
            raise ConfigError(f"--rdzv-conf {name}={quoted(text)} is not a number of seconds.")
    return dataclasses.replace(terms, **given)
