"""Stock TensorFlow in a process of its own, where a test can time it out or kill it."""

import math
import multiprocessing
import os
import pickle
import traceback
import types
from itertools import islice

import cloudpickle


class RemoteError(Exception):
    pass


class TensorFlowProcess:
    def __init__(self):
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[theirs], daemon=True)
        self._process.start()
        theirs.close()

    def run(self, function, timeout=400):
        """Call `function(tf, kept)` there. Attributes set on `kept` stay for later calls."""
        self._connection.send_bytes(cloudpickle.dumps(function))
        if not self._connection.poll(timeout):
            self.kill()
            raise TimeoutError("TensorFlow did not answer")
        error, result = self._connection.recv()
        if error:
            raise RemoteError(error)
        return result

    def start_workers(self, dispatcher, count=1, **settings):
        """Returns their addresses."""
        settings = {"heartbeat_interval_ms": 200, "worker_address": "127.0.0.1:%port%", **settings}

        def start(tf, kept):
            service = tf.data.experimental.service
            config = service.WorkerConfig(dispatcher_address=dispatcher, **settings)
            kept.workers += [service.WorkerServer(config) for _ in range(count)]
            return [f"127.0.0.1:{w._server.bound_port()}" for w in kept.workers[-count:]]

        return self.run(start)

    def open(self, build):
        """Begin to iterate the dataset that `build(tf)` gives."""
        self.run(lambda tf, kept: setattr(kept, "iterator", build(tf).as_numpy_iterator()))

    def take(self, count=math.inf):
        """A few at a time, so that the time-out is for a hang and not for a slow machine."""
        taken = []
        while size := min(count - len(taken), 500):
            taken += (more := self.run(lambda tf, kept: list(islice(kept.iterator, size))))
            if len(more) < size:
                break
        return taken

    def read(self, build):
        self.open(build)
        return self.take()

    def reset(self):
        def stop(tf, kept):
            workers = kept.workers
            vars(kept).clear()
            kept.workers = []
            for worker in workers:
                worker.stop()

        self.run(stop) if self._process.is_alive() else self._start()

    def kill(self):
        self._process.kill()
        self._process.join()


def _serve(connection):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    import tensorflow as tf

    kept = types.SimpleNamespace(workers=[])
    while True:
        function = pickle.loads(connection.recv_bytes())
        try:
            connection.send((None, function(tf, kept)))
        except Exception:
            connection.send((traceback.format_exc(), None))


def served(tf, dataset, dispatcher, mode="DYNAMIC", **options):
    service = tf.data.experimental.service
    policy = service.ShardingPolicy[mode]
    return dataset.apply(service.distribute(policy, f"grpc://{dispatcher}", **options))
