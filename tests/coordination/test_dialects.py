"""What crosses the wire in each dialect, on a direct connection."""

import json
import queue
from concurrent.futures import as_completed

import grpc
import pytest

from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.errors import BARRIER_ERROR, SERVICE_ERROR, SERVICE_MISMATCH
from runtime.wire.pb import coordination_pb2 as tf
from runtime.wire.pb import coordination_xla_pb2 as xla
from tests.coordination.support import Wire
from tests.sessions.support import fails


def error_of(call, *arguments, **options):
    with pytest.raises(StatusError) as caught:
        call(*arguments, **options)
    return caught.value


def test_xla(coordinator, pool):
    with Wire(coordinator("--tasks", 2).start().address, methods.XLA) as call:

        def register(index):
            return call(
                methods.REGISTER, xla.RegisterRequest(registering=index, incarnation=7 + index)
            )

        for index in (-1, 2):
            with fails(Code.INVALID_ARGUMENT, "no task"):
                register(index)
        twice = [pool.submit(register, 0) for _ in range(2)]
        assert next(as_completed(twice)).exception().code is Code.ALREADY_EXISTS
        service = register(1).service_incarnation
        ours = xla.Incarnations(service=service)

        for wrong in (0, service ^ 1):
            request = xla.KeyRequest(incarnations=xla.Incarnations(service=wrong), key="k")
            error = error_of(call, methods.GET, request)
            assert error.code is Code.INTERNAL
            stated = tf.IncarnationResponse.FromString(error.payloads[SERVICE_MISMATCH])
            assert stated.service_incarnation == service

        barrier = xla.BarrierRequest(incarnations=ours, barrier="b", source=0)
        error = error_of(call, methods.BARRIER, barrier)
        assert error.code is Code.DEADLINE_EXCEEDED
        assert tf.BarrierError.FromString(error.payloads[BARRIER_ERROR]).barrier == "b"

        def watch(version):
            request = xla.WatchRequest(incarnations=ours, version=version)
            return call(None, request, call="WatchTasks", reply=xla.TaskStates)

        watching = pool.submit(watch, watch(-1).version)
        poll = xla.TaskRequest(incarnations=ours, source=0)
        polls = as_completed([pool.submit(call, methods.POLL, poll) for _ in range(2)])
        assert next(polls).exception().code is Code.CANCELLED
        with fails(Code.ABORTED):
            call(
                methods.HEARTBEAT, xla.HeartbeatRequest(incarnations=ours, beating=1, incarnation=9)
            )
        error = next(polls).exception()
        assert error.code is Code.ABORTED
        assert xla.ServiceError.FromString(error.payloads[SERVICE_ERROR]).source == 1
        assert [task.state for task in watching.result().tasks] == [tf.CONNECTED, tf.ERROR]
        beat = xla.HeartbeatRequest(incarnations=ours, beating=0, incarnation=7)
        assert call(methods.HEARTBEAT, beat).service_incarnation == service


def test_tensorflow(coordinator):
    chief, worker = tf.TaskId(job="chief"), tf.TaskId(job="worker")
    with Wire(coordinator("--tasks", "chief=1,worker=1").start().address) as call:
        with fails(Code.FAILED_PRECONDITION, "no task has registered"):
            call(methods.TRY_GET, tf.KeyRequest(key="k"))
        with fails(Code.INVALID_ARGUMENT, "well-formed"):
            call(methods.REGISTER, b"\xff\xff")
        for incarnation, task in ((2**64 - 1, chief), (2, worker)):
            call(methods.REGISTER, tf.IncarnationRequest(registering=task, incarnation=incarnation))

        insert = tf.InsertRequest(entry=tf.Entry(key="a//b", value=b""))
        call(methods.INSERT, insert)
        assert call(methods.GET, tf.KeyRequest(key="/a/b/")).entry.key == "/a/b/"
        error = error_of(call, methods.INSERT, insert)
        assert (error.code, error.payloads) == (Code.ALREADY_EXISTS, {})

        report = tf.ReportErrorRequest(source=worker, code=Code.DATA_LOSS, message="é" * 10**5)
        call(methods.REPORT_ERROR, report)
        beat = tf.IncarnationRequest(beating=chief, incarnation=2**64 - 1)
        for method, request in (
            (methods.POLL, tf.TaskRequest(source=chief)),
            (methods.HEARTBEAT, beat),
        ):
            error = error_of(call, method, request)
            assert error.code is Code.DATA_LOSS
            origin = tf.ServiceError.FromString(error.payloads[SERVICE_ERROR])
            assert origin == tf.ServiceError(reported=True, source=worker)


def test_an_error_is_pushed_to_tensorflow_tasks_and_again_after_a_restart(coordinator, pool):
    pushed = queue.SimpleQueue()
    handler = grpc.unary_unary_rpc_method_handler(lambda data, _: pushed.put(data) or b"")
    routes = grpc.method_handlers_generic_handler(
        methods.TF.strip("/"), {"ReportErrorToTask": handler}
    )
    task = grpc.server(pool, [routes])
    cluster = json.dumps({"worker": [f"127.0.0.1:{task.add_insecure_port('127.0.0.1:0')}"]})
    task.start()
    try:
        server = coordinator("--tasks", 2, "--cluster", cluster).start()
        with Wire(server.address) as call:
            for index in range(2):
                source = tf.TaskId(job="worker", index=index)
                call(
                    methods.REGISTER,
                    tf.IncarnationRequest(registering=source, incarnation=1 + index),
                )
            call(methods.REPORT_ERROR, tf.ReportErrorRequest(source=source, code=Code.DATA_LOSS))
        first = tf.PushErrorRequest.FromString(pushed.get(timeout=60))
        assert (first.code, first.payload.source) == (Code.DATA_LOSS, source)
        server.start()
        assert tf.PushErrorRequest.FromString(pushed.get(timeout=60)) == first
    finally:
        task.stop(None)
