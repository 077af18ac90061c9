"""A MultiWorkerMirroredStrategy program: `mirrored_job.py INDEX ADDRESS ADDRESS`.

It takes a step for each line of its input.
"""

import json
import os
import sys

import tensorflow as tf
from tensorflow.python.eager.context import context, coordination_config_pb2

index, *workers = sys.argv[1:]
cluster = {"worker": workers, "ps": [os.environ["PERDURE_RELAY"]]}
task = {"type": "worker", "index": int(index)}
os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
context().configure_coordination_service(
    "standalone",
    service_leader="/job:ps/task:0",
    coordinated_jobs=[
        coordination_config_pb2.CoordinatedJob(name="worker", num_tasks=len(workers))
    ],
    heartbeat_timeout_in_ms=4000,
)
strategy = tf.distribute.MultiWorkerMirroredStrategy()


@tf.function
def step(value):
    return strategy.run(lambda: tf.distribute.get_replica_context().all_reduce("sum", value + 0))


for number, _ in enumerate(sys.stdin):
    try:
        total = float(step(tf.constant(1.0 + int(index) + number)))
        context().set_config_key_value(f"{number}/{index}", str(total))
        other = context().get_config_key_value(f"{number}/{1 - int(index)}")
        print(json.dumps({"outcome": [total, float(other)]}), flush=True)
    except tf.errors.OpError as error:
        print(json.dumps({"outcome": error.message}), flush=True)
