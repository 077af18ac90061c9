"""Stock TensorFlow, as a process of its own: `python stock_master.py SCENE WORKER_ADDRESS`.

Each scene prints one line of JSON, and the process then waits to be killed.
"""

import json
import sys

import grpc
import tensorflow.compat.v1 as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.compiler.xla.tsl.protobuf import distributed_runtime_payloads_pb2 as payloads
from tensorflow.core.framework.device_attributes_pb2 import DeviceAttributes
from tensorflow.core.framework.step_stats_pb2 import StepStats

from runtime.sessions import methods
from runtime.wire.pb import core_pb2, sessions_pb2

kept_alive = []


def open_session(target, config=None):
    session = tf.Session(target, config=config)
    kept_alive.append(session)
    # TensorFlow's Python layer shows the 64 bits as a signed number.
    return session, {device.name: device.incarnation % 2**64 for device in session.list_devices()}


def master(worker):
    """Leaves a static session and a propagated one open, and closes a third."""
    server = tf.train.Server({"chief": ["127.0.0.1:0"], "ps": [worker]}, "chief", task_index=0)
    kept_alive.append(server)
    jobs = {"boss": [server.target.removeprefix("grpc://")], "store": {5: worker}}
    config = tf.ConfigProto(cluster_def=tf.train.ClusterSpec(jobs).as_cluster_def())
    config.share_cluster_devices_in_session = True
    static, propagated = open_session(server.target), open_session(server.target, config)
    open_session(server.target)[0].close()
    return {"static": static[1], "propagated": propagated[1]}


def parse(worker):
    """TensorFlow's Python package has no classes for the worker's calls, only for their parts."""
    with grpc.insecure_channel(worker, [("grpc.enable_http_proxy", 0)]) as channel:
        status = channel.unary_unary(methods.GET_STATUS.path)(b"")
        try:
            request = sessions_pb2.LookUpSessionRequest(handle="unknown")
            channel.unary_unary(methods.LOOK_UP_SESSION.path)(request.SerializeToString())
        except grpc.RpcError as error:
            trailer = dict(error.trailing_metadata())["grpc-status-details-bin"]
    (field,) = UnknownFieldSet(Empty.FromString(status))
    device = DeviceAttributes.FromString(field.data)
    ours = core_pb2.StepStats()
    ours.dev_stats.add(device="d").node_stats.add(
        node_name="n", all_start_micros=7, all_end_rel_micros=2
    )
    (stats,) = StepStats.FromString(ours.SerializeToString()).dev_stats
    (node,) = stats.node_stats
    return {
        "device": [device.name, device.incarnation, device.device_type, device.memory_limit],
        "payloads": list(payloads.GrpcPayloadContainer.FromString(trailer).payloads),
        "restarted": payloads.WorkerPossiblyRestarted.DESCRIPTOR.full_name,
        "stats": [stats.device, node.node_name, node.all_start_micros, node.all_end_rel_micros],
    }


if __name__ == "__main__":
    tf.disable_eager_execution()
    scene = {"master": master, "parse": parse}[sys.argv[1]]
    print(json.dumps(scene(sys.argv[2])), flush=True)
    sys.stdin.read()
