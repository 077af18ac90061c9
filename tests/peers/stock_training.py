"""Scenes for an unchanged TensorFlow client, each run in the process that `stock` keeps."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
servers = []  # A stock server cannot be stopped.

OPTIMIZERS = {
    "sgd": lambda: tf.train.GradientDescentOptimizer(0.125),
    "momentum": lambda: tf.train.MomentumOptimizer(0.125, 0.5),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.125),
    "adam": lambda: tf.train.AdamOptimizer(0.01),
    "ftrl": lambda: tf.train.FtrlOptimizer(0.125, l1_regularization_strength=0.001),
}


def start_cluster(chief, ps, stock_tasks):
    """Start the stock tasks of a static cluster, and return the master's target."""
    jobs = {"chief": [chief], "ps": ps}
    servers.extend(tf.train.Server(jobs, "ps", index) for index in stock_tasks)
    servers.append(tf.train.Server(jobs, "chief", 0))
    return servers[-1].target


def reset(target):
    tf.Session.reset(target)


def propagating(ps):
    """A master that knows of no other task, and the config that brings them."""
    servers.append(tf.train.Server({"boot": ["127.0.0.1:0"]}, "boot", 0))
    jobs = {"chief": [servers[-1].target.removeprefix("grpc://")], "ps": ps}
    config = tf.ConfigProto(cluster_def=tf.train.ClusterSpec(jobs).as_cluster_def())
    return servers[-1].target, config


def batch(step):
    draw = np.random.default_rng(int(step))
    return draw.normal(size=(16, 8)), draw.integers(0, 20, (16,)), draw.integers(0, 3, (16,))


class Network:
    """Two layers, over dense features and, if `sparse`, an embedding."""

    def __init__(self, ps_tasks, optimizer="sgd", resource=True, sparse=False, whole=False):
        setter = tf.train.replica_device_setter(ps_tasks, worker_device="/job:chief")
        scope = tf.variable_scope("net", use_resource=resource)
        with tf.device("/job:ps/task:0" if whole else setter), scope:
            tf.set_random_seed(7)
            self.inputs = [
                tf.placeholder(tf.float32, [None, 8]),
                tf.placeholder(tf.int64, [None]),
                tf.placeholder(tf.int64, [None]),
            ]
            x, ids, labels = self.inputs
            if sparse:
                x += tf.nn.embedding_lookup(tf.get_variable("table", [20, 8]), ids)
            hidden = tf.nn.relu(self.layer("hidden", x, 12))
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels=labels, logits=self.layer("out", hidden, 3)
            )
            self.loss = tf.reduce_mean(losses)
            self.step = tf.get_variable(
                "step", [], tf.int64, tf.zeros_initializer(), trainable=False
            )
            self.train = OPTIMIZERS[optimizer]().minimize(self.loss, global_step=self.step)
        self.weights = {variable.op.name: variable for variable in tf.global_variables()}

    @staticmethod
    def layer(name, x, width):
        weights = tf.get_variable(f"{name}/w", [x.shape[1], width])
        bias = tf.get_variable(f"{name}/b", [width], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(x, weights), bias)

    def feeds(self, step):
        return dict(zip(self.inputs, batch(step), strict=True))


def train(target, config=None, *, ps_tasks=1, steps=5, **model):
    with tf.Graph().as_default():
        network = Network(ps_tasks, **model)
        with tf.Session(target, config=config) as session:
            session.run(tf.global_variables_initializer())
            for step in range(steps):
                session.run([network.train, network.loss], network.feeds(step))
            return session.run(network.weights)


def train_propagated(ps, **settings):
    return train(*propagating(ps), ps_tasks=len(ps), **settings)


class Survivor:
    """Trains until told to stop, with no more than the docs ask of a stock client."""

    def __init__(self, target):
        self.stop, self.steps, self.errors = threading.Event(), 0, 0
        with tf.Graph().as_default():
            self.network = Network(1)
            self.session = tf.Session(target)
            self.session.run(tf.global_variables_initializer())
        self.session.run(self.network.weights)
        self.session.run(self.network.train, self.network.feeds(0))
        self.steps = self.session.run(self.network.step)
        self.result = ThreadPoolExecutor(1).submit(self.run)

    def run(self):
        network, is_sure = self.network, True
        while True:
            try:
                if not is_sure:
                    self.steps, is_sure = self.session.run(network.step), True
                if self.stop.is_set():
                    return self.session.run(network.weights)
                self.session.run(network.train, network.feeds(self.steps))
                self.steps += 1
            except tf.errors.OpError:
                self.errors, is_sure = self.errors + is_sure, False
                time.sleep(0.02)


survivors = []


def begin_surviving(target):
    survivors.append(Survivor(target))


def steps_survived():
    return int(survivors[-1].steps)


def end_surviving():
    survivors[-1].stop.set()
    return survivors[-1].result.result(), survivors[-1].errors


def count_in_threads(target, resource):
    with tf.Graph().as_default(), tf.device("/job:ps/task:0"), tf.Session(target) as session:
        counter = tf.Variable(0, name=f"counter_{resource}", use_resource=resource)
        increment = counter.assign_add(1)
        session.run(counter.initializer)
        with ThreadPoolExecutor(4) as pool:
            seen = pool.map(lambda _: [session.run(increment) for _ in range(200)], range(4))
            return sorted(int(n) for each in seen for n in each), int(session.run(counter))


def error_of(call, *arguments):
    try:
        call(*arguments)
    except tf.errors.OpError as error:
        return type(error).__name__, error.message
    return None


def one_bad_write_among_two(target):
    """The counter's fetch is a send that follows a write, and the other write needs a feed."""
    with tf.Graph().as_default(), tf.Session(target) as session:
        index = tf.placeholder(tf.int32, [1])
        with tf.device("/job:ps/task:0"):
            counter = tf.Variable(0, name="steps", use_resource=True)
            table = tf.Variable([0.0, 0.0], name="rows", use_resource=True)
            both = [counter.assign_add(1), tf.scatter_add(table, index, [1.0]).op]
        session.run(tf.global_variables_initializer())
        errors = [error_of(session.run, both, {index: [row]}) for row in (9, 1, 9)]
        return errors, session.run([counter, table])


def round_trip(target, steps):
    """The second write needs what the chief makes of the first one's result."""
    with tf.Graph().as_default(), tf.Session(target) as session:
        with tf.device("/job:ps/task:0"):
            first = tf.Variable(0.0, name="first", use_resource=True)
            second = tf.Variable(0.0, name="second", use_resource=True)
            counted = first.assign_add(1.0)
        with tf.device("/job:chief"):
            doubled = tf.py_func(lambda x: np.float32(2 * x), [counted], tf.float32)
        update = second.assign_add(tf.reshape(doubled, []))
        session.run(tf.global_variables_initializer())
        return [float(session.run(update)) for _ in range(steps)]


def branches(target, resource):
    tf.disable_control_flow_v2()  # Which cannot assign to a ref variable.
    if resource:
        tf.enable_control_flow_v2()
    with tf.Graph().as_default(), tf.Session(target) as session:
        choice = tf.placeholder(tf.bool, [])
        with tf.device("/job:ps/task:0"):
            total = tf.Variable(0.0, name=f"total_{resource}", use_resource=resource)
        result = tf.cond(choice, lambda: tf.identity(total.assign_add(1.0)), lambda: total * 10.0)
        session.run(total.initializer)
        return [float(session.run(result, {choice: c})) for c in (True, False, True, False)]


def partial(target):
    with tf.Graph().as_default(), tf.Session(target) as session:
        a, b, c = (tf.placeholder(tf.float32, []) for _ in range(3))
        with tf.device("/job:ps/task:0"):
            total = a + b
            product = total * c
        handle = session.partial_run_setup([total, product], [a, b, c])
        first = session.partial_run(handle, total, {a: 1, b: 2})
        return float(first), float(session.partial_run(handle, product, {c: 4}))


def traced(target):
    from tensorflow.python.client.timeline import Timeline

    with tf.Graph().as_default(), tf.Session(target) as session:
        x = tf.placeholder(tf.float32, [2, 2])
        with tf.device("/job:ps/task:0"):
            y = tf.matmul(x, x, name="product")
        metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(y, {x: np.eye(2)}, options, metadata)
    nodes = {d.device: [n.node_name for n in d.node_stats] for d in metadata.step_stats.dev_stats}
    return nodes, Timeline(metadata.step_stats).generate_chrome_trace_format()


def housekeeping(target, folder):
    """Savers, a second initialisation, a loop and a reset."""
    saw = {}
    with tf.Graph().as_default(), tf.Session(target) as session:
        with tf.device("/job:ps/task:0"):
            kept = tf.Variable([1.0, 2.0], name="kept", use_resource=True)
            loop = tf.while_loop(lambda x: x[0] < 9, lambda x: x + 1, [kept.read_value()])
        saw["before"] = error_of(session.run, kept)
        session.run(kept.initializer)
        saver = tf.train.Saver()
        path = saver.save(session, f"{folder}/plain")
        session.run(kept.assign_add([1.0, 1.0]))
        saver.restore(session, path)
        saw["restored"] = session.run(kept).tolist()
        saw["sharded"] = error_of(tf.train.Saver(sharded=True).save, session, f"{folder}/sharded")
        saw["loop"] = error_of(session.run, loop)
        session.run(kept.initializer)
        graph = session.graph
    with tf.Session(target, graph) as session:
        saw["next session"] = session.run(kept).tolist()
    tf.Session.reset(target)
    with tf.Session(target, graph) as session:
        saw["reset"] = error_of(session.run, kept)
    return saw


def monitored(target):
    with tf.Graph().as_default():
        network = Network(1)
        with tf.train.MonitoredTrainingSession(target) as session:
            session.run(network.train, network.feeds(0))
            return int(session.run(network.step))
