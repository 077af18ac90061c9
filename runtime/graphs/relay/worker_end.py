"""The worker's end of a relay."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from eventstore.hosting.tasks import result_of
from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs import methods, offload
from runtime.graphs.eager import methods as eager_methods
from runtime.graphs.eager.service import EagerService
from runtime.graphs.relay.protocol import MESSAGE_BYTES
from runtime.graphs.service import GraphService
from runtime.graphs.transfer.pulls import decode_pulled, encode_pulled
from runtime.graphs.transfer.relayed import Relayed
from runtime.graphs.transfer.rendezvous import Step
from runtime.graphs.values import DEAD, Sent
from runtime.wire.calls import parse_request
from runtime.wire.pb import relay_pb2 as pb
from runtime.wire.server.rpc import Call


@dataclass
class _Running:
    task: asyncio.Task[Any]
    # Ends the call once its relay has been silent for the step's time-out.
    giving_up: asyncio.TimerHandle | None = None
    waiting: int = 0


class RelayedCalls:
    def __init__(self, shared: GraphService, eager: EagerService) -> None:
        self._shared, self._eager = shared, eager
        self._calls: dict[int, _Running] = {}

    async def advance(self, request: pb.AdvanceRequest) -> pb.AdvanceResponse:
        for step_id in () if request.call_id in self._calls else request.finished_step_ids:
            await self._shared.clean_up(step_id)
        step = self._shared.rendezvous.step(request.step_id)
        relayed = step.hand_to_relay()
        relayed.note_held(request.held)
        is_behind = bool(request.pulled) and not step.has_sent(request.held)  # Since a restart.
        for parcel in request.pulled:
            if is_behind:
                step.earlier_sends[parcel.key] = request.held[: parcel.held_before]
            value, _ = await offload.wherever_fits(decode_pulled, parcel.tensor)
            relayed.note_held([parcel.key])
            step.send(parcel.key, value)
        call = self._calls.get(request.call_id) or self._start(request, step, relayed)
        if call.giving_up is not None:
            call.giving_up.cancel()
        call.waiting += 1
        try:
            with step.running():
                return await self._news(request, relayed, call.task)
        finally:
            call.waiting -= 1
            if not (call.waiting or call.task.done()):
                timeout = self._shared.options.step_timeout
                silent = StatusError(Code.ABORTED, f"the relay was silent for {timeout:g} s.")
                call.giving_up = asyncio.get_running_loop().call_later(timeout, step.fail, silent)

    def _start(self, request: pb.AdvanceRequest, step: Step, relayed: Relayed) -> _Running:
        call_id = request.call_id

        def forget(_: object) -> None:
            if self._calls.pop(call_id, None) and call.giving_up is not None:
                call.giving_up.cancel()

        step.cancellation.check()
        task = self._shared.committer.tasks.start_for_callers(self._serve(request))
        call = self._calls[call_id] = _Running(task)
        task.add_done_callback(relayed.wake)
        step.on_drop.append(forget)
        return call

    def _serve(self, request: pb.AdvanceRequest) -> Coroutine[Any, Any, Message]:
        data, call_id = request.request, request.call_id
        match request.path:
            case eager_methods.RUN_COMPONENT.path:
                component = parse_request(eager_methods.RUN_COMPONENT.request, data)
                return self._eager.run_component(component, call_id)
            case eager_methods.ENQUEUE.path:
                queue = parse_request(eager_methods.ENQUEUE.request, data)
                return self._eager.enqueue(queue, call_id)
            case methods.RUN_GRAPH.path:
                run = parse_request(methods.RUN_GRAPH.request, data)
                run.request_id, run.store_errors_in_response_body = call_id, False
                return self._shared.run_graph(run, Call(self._shared.committer.host, None))
        raise invalid(f"{quoted(request.path)} is not a call that runs anything.")

    async def _news(
        self, request: pb.AdvanceRequest, relayed: Relayed, task: asyncio.Task[Any]
    ) -> pb.AdvanceResponse:
        pulling, answer = set(request.pulling), pb.AdvanceResponse()
        while not (request.at_once or task.done() or relayed.has_news(pulling)):
            await relayed.change()
        if task.done():
            try:
                response: Message = await result_of(task)
            except StatusError as error:
                if error.code is Code.UNAVAILABLE:  # The relay will ask again.
                    self._calls.pop(request.call_id, None)
                raise
            answer.response = response.SerializeToString()
        answer.is_stalled = relayed.is_stalled and not request.at_once
        for key, (address, group) in relayed.wanted.items():
            if key not in pulling:
                answer.wanted.add(key=key, address=address, group=group)
        if sends := list(relayed.unheld.items()):
            await self._shared.committer.settled()
            parcels = await offload.wherever_fits(_parcels, sends)
            answer.sent.extend(parcels)
            if len(parcels) < len(sends):
                answer.ClearField("response")
                answer.is_stalled = False
        return answer


def _parcels(sends: list[tuple[str, Sent | StatusError]]) -> list[pb.Parcel]:
    """The first, and as many more as fit in one message."""
    parcels: list[pb.Parcel] = []
    size = 0
    for key, value in sends:
        if isinstance(value, StatusError):
            parcels.append(pb.Parcel(key=key, code=value.code, message=value.message))
            continue
        size += 0 if value is DEAD else value.nbytes
        if parcels and size > MESSAGE_BYTES:
            break
        parcels.append(pb.Parcel(key=key, tensor=encode_pulled(value)))
    return parcels
