"""One process's place in a job: its registration, its heartbeats, and the first error it hears."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.client.connections import Client
from runtime.coordination.config import beat_seconds
from runtime.coordination.errors import DISCONNECTED, STILL_WAITING, TRY_AGAIN
from runtime.wire.calls import Method, Resp
from runtime.wire.client.peer import NoAnswerError
from runtime.wire.client.retry import Backoff
from runtime.wire.pb import coordination_pb2 as pb

log = logging.getLogger(__name__)

ErrorCallback = Callable[[StatusError], object]

# The coordinator answers within this time even if only to say "not yet", so silence means trouble.
HOLD_SECONDS = 10.0
_TRAVEL_SECONDS = 2.0


def new_incarnation() -> int:
    return 1 + secrets.randbelow(2**64 - 1)


class Membership:
    def __init__(
        self,
        task: pb.TaskId,
        config: pb.Config,
        client: Client,
        attempt: str,
        on_error: ErrorCallback | None,
    ) -> None:
        self.task = task
        self.incarnation = new_incarnation()
        self.error: StatusError | None = None
        self._config = config
        self._peer, self._max_outage = client._peer, client._max_outage
        self._attempt = attempt
        self._on_error = on_error
        self._service = 0
        self._closed = False
        self._connecting = threading.Lock()
        self._lock = threading.Lock()
        self._left = threading.Event()  # One for each stay, so that an old thread cannot beat on.
        self._left.set()

    @property
    def is_connected(self) -> bool:
        return not self._left.is_set()

    def connect(self) -> None:
        with self._connecting:
            if self.is_connected:
                return
            reply = self._register()
            self._service = reply.service_incarnation
            interval = beat_seconds(reply.heartbeat_timeout_ms or self._config.heartbeat_timeout_ms)
            with self._lock:
                self._refuse_if_closed()
                left = self._left = threading.Event()
            threading.Thread(
                target=self._beat, args=(interval, left), name="heartbeat", daemon=True
            ).start()

    def leave(self) -> None:
        self._left.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.leave()

    def fail(self, error: StatusError) -> None:
        with self._lock:
            if self.error is not None or self._closed:
                return
            self.error = error
        if self._on_error is None:
            log.error("task %s/%d: %r", self.task.job, self.task.index, str(error))
            return
        try:
            self._on_error(error)
        except Exception:
            log.exception("the coordination error callback raised an error of its own")

    def call(self, method: Method[Any, Resp], request: Any) -> Resp:
        """Make a call that is answered at once."""
        self._refuse_if_closed()
        self._sign(request)
        return self._peer.call(method, request)

    def wait(
        self,
        method: Method[Any, Resp],
        request: Any,
        timeout: float | None = None,
        waiting_for: str = "",
    ) -> Resp:
        """Make a call that may wait. Within `HOLD_SECONDS` of an error, it gives up."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._sign(request)
        while True:
            self._refuse_if_closed()
            left = max(deadline - time.monotonic(), 0.001)
            hold = min(left, HOLD_SECONDS, self._max_outage)
            patience = min(left, self._max_outage + hold) + _TRAVEL_SECONDS
            try:
                return self._held_call(method, request, hold, patience)
            except StatusError as error:
                expired = time.monotonic() >= deadline
                unanswered = isinstance(error, NoAnswerError)
                if not (STILL_WAITING in error.payloads or (expired and unanswered)):
                    raise
            if expired:
                message = f"gave up after {timeout:g} s of waiting for {waiting_for}"
                raise StatusError(Code.DEADLINE_EXCEEDED, message)
            if (failure := self.error) is not None:
                raise StatusError(failure.code, failure.message, failure.payloads)

    def _held_call(
        self, method: Method[Any, Resp], request: Any, hold: float, patience: float
    ) -> Resp:
        """Ask to be held and, if that brings no answer, for an answer at once.

        Connections that never last as long as the hold would otherwise look like one long outage.
        """
        deadline = time.monotonic() + patience
        request.caller.hold_ms = math.ceil(1000 * hold)
        try:
            timeout = min(patience, hold + _TRAVEL_SECONDS)
            return self._peer.call(method, request, timeout=timeout, hold=hold)
        except NoAnswerError:
            if time.monotonic() >= deadline:
                raise
        request.caller.hold_ms = 1
        return self._peer.call(method, request, timeout=deadline - time.monotonic())

    def _sign(self, request: Any) -> None:
        caller = request.caller
        caller.attempt, caller.call = self._attempt, new_incarnation()
        caller.service_incarnation, caller.task_incarnation = self._service, self.incarnation

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StatusError(Code.CANCELLED, "the agent has been closed")

    def _register(self) -> pb.IncarnationResponse:
        request = pb.IncarnationRequest(registering=self.task, incarnation=self.incarnation)
        deadline = time.monotonic() + self._config.register_timeout_ms / 1000
        backoff = Backoff()
        while True:
            try:
                return self.wait(methods.REGISTER, request)
            except StatusError as error:
                if TRY_AGAIN not in error.payloads or time.monotonic() > deadline:
                    raise
            time.sleep(backoff.next_pause())

    def _beat(self, interval: float, left: threading.Event) -> None:
        """The coordinator holds each beat until the next is due, or until it has an error."""
        request = pb.IncarnationRequest(beating=self.task, incarnation=self.incarnation)
        self._sign(request)
        due = 0.0
        while not left.wait(due - time.monotonic()):
            sent, patience = time.monotonic(), self._max_outage + interval
            try:
                reply = self._held_call(methods.HEARTBEAT, request, interval, patience)
            except StatusError as error:
                # The answer to our own shutdown or reset may still be on its way.
                if not (left.is_set() or DISCONNECTED in error.payloads):
                    self.fail(error)
                return
            if reply.heartbeat_timeout_ms:  # A restart of the coordinator may have changed it.
                interval = beat_seconds(reply.heartbeat_timeout_ms)
            due = sent + interval
