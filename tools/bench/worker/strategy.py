"""A job under `ParameterServerStrategy`. A chief can have only one, so each runs in a process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...children import python_child
from ...free_ports import free_addresses
from ..stock_data import NO_TENSORFLOW

_STEPS_AT_ONCE = 20


@contextmanager
def job(ps: str) -> Iterator[Callable[[float], float]]:
    """Gives a function that trains for some seconds, and returns the steps a second."""
    chief, worker = free_addresses(2)
    jobs = {"chief": [str(chief)], "worker": [str(worker)], "ps": [ps]}
    program = "-m", __name__, json.dumps(jobs)
    with python_child(*program, failure=NO_TENSORFLOW, stderr=subprocess.DEVNULL) as (child, _):

        def rate(seconds: float) -> float:
            assert child.stdin is not None
            assert child.stdout is not None
            print(seconds, file=child.stdin, flush=True)
            if not (answer := child.stdout.readline()):
                raise RuntimeError("the job failed, or its server miscounted its steps")
            return float(answer)

        yield rate


def _train(jobs: dict[str, list[str]]) -> None:
    """Linear regression on 16 features, with SGD and a count of steps. The worker runs here too."""
    import tensorflow as tf

    _worker = tf.distribute.Server(jobs, "worker", 0)
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(jobs), rpc_layer="grpc"
    )
    strategy = tf.distribute.experimental.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        weights, counter = tf.Variable(tf.zeros([16, 1])), tf.Variable(0, dtype=tf.int64)

    def replica_step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.matmul(tf.random.normal([8, 16]), weights) - 1))
        weights.assign_sub(2**-7 * tape.gradient(loss, weights))
        counter.assign_add(1)

    step = tf.function(lambda: strategy.run(replica_step))

    def rate(seconds: float) -> float:
        before, steps, began = int(counter.numpy()), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds or not steps:
            for _ in range(_STEPS_AT_ONCE):
                coordinator.schedule(step)
            coordinator.join()
            steps += _STEPS_AT_ONCE
        if int(counter.numpy()) != before + steps:
            raise SystemExit(1)
        return steps / elapsed

    print(rate(0), flush=True)
    for line in sys.stdin:
        print(rate(float(line)), flush=True)


if __name__ == "__main__":
    try:
        _train(json.loads(sys.argv[1]))
    finally:
        os._exit(0)  # A stock server cannot be stopped.
