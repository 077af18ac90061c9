"""Programs for `ParameterServerStrategy`. This process is the chief, and hosts stock tasks."""

import gc
import os
import random

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.eager import context

from tests.support.ports import free_address

ROWS, WIDTH, BATCH, IDS = 64, 8, 16, 3
OPTIMIZERS = {"sgd": "SGD", "adagrad": "Adagrad", "adam": "Adam", "adadelta": "Adadelta"}

_servers = []  # A stock server cannot be stopped.
_job = {}


def disconnect():
    _job.clear()
    gc.collect()
    context._reset_context()


def connect(chief, workers, ps, *, stock_ps=False):
    disconnect()
    jobs = {"chief": [chief], "worker": workers, "ps": ps}
    for job in ("worker", "ps")[: 1 + stock_ps]:
        _servers.extend(tf.distribute.Server(jobs, job, n) for n in range(len(jobs[job])))
    _job["resolver"] = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(jobs), rpc_layer="grpc"
    )
    # Only the embeddings are large enough to be split.
    partitioner = tf.distribute.experimental.partitioners.MinSizePartitioner(1800, len(ps))
    strategy = tf.distribute.experimental.ParameterServerStrategy(_job["resolver"], partitioner)
    _job.update(strategy=strategy, partitioner=partitioner)
    _job["coordinator"] = tf.distribute.coordinator.ClusterCoordinator(strategy)


def connect_again():
    jobs = _job["resolver"].cluster_spec().as_dict()
    connect(free_address(), [free_address() for _ in jobs["worker"]], jobs["ps"])


def _begin(*, partitioned=True):
    strategy = _job["strategy"]
    strategy.extended._variable_partitioner = _job["partitioner"] if partitioned else None
    strategy.extended._variable_count = 0
    return strategy, _job["coordinator"]


def batch(step):
    k = tf.cast(step, tf.int32) * BATCH * IDS + tf.range(BATCH * IDS)
    ids = tf.reshape((k * 7 + k // 5) % ROWS, [BATCH, IDS])
    return ids, tf.cast(ids[:, :1] % 2, tf.float32)


def _model(library, dtype="float32"):
    layers, drawn = library.layers, library.initializers
    return library.Sequential(
        [
            library.Input([IDS], dtype="int32"),
            layers.Embedding(ROWS, WIDTH, drawn.RandomUniform(seed=1), dtype=dtype),
            layers.Flatten(dtype=dtype),
            layers.Dense(8, "tanh", kernel_initializer=drawn.HeNormal(2), dtype=dtype),
            layers.Dense(1, kernel_initializer=drawn.GlorotUniform(3), dtype=dtype),
        ]
    )


def _values(variables):
    return [np.asarray(variable.numpy()) for variable in variables]


def custom_loop(library, optimizer, steps=6, dtype="float32"):
    """Returns the counts of steps and of examples, and then the loss and the weights."""
    library = {"keras": keras, "tf_keras": tf_keras}[library]
    strategy, coordinator = _begin(partitioned=library is tf_keras)
    with strategy.scope():
        model, mean = _model(library, dtype), library.metrics.Mean()
        updater = getattr(library.optimizers, OPTIMIZERS[optimizer])(0.05)
        updater.build(model.trainable_variables)
        counter = tf.Variable(0, dtype=tf.int64)

    def replica_step(step):
        ids, labels = batch(step)
        with tf.GradientTape() as tape:
            losses = tf.square(tf.cast(model(ids), tf.float32) - labels)
            loss = tf.reduce_mean(losses)
        variables = model.trainable_variables
        updater.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        mean.update_state(losses)
        counter.assign_add(1)

    step = tf.function(lambda number: strategy.run(replica_step, args=(number,)))
    for number in range(steps):
        coordinator.schedule(step, args=(tf.constant(number),))
    coordinator.join()
    return _values([counter, mean.count, mean.result(), *model.trainable_variables])


class _Interruption(tf_keras.callbacks.Callback):
    def __init__(self, epoch):
        super().__init__()
        self._epoch = epoch

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == self._epoch:
            raise KeyboardInterrupt


def fit(optimizer, steps=4, epochs=2, backup=None, stop_at=None):
    """Returns the count of steps, and then the epochs' metrics and the weights."""
    strategy, _ = _begin()
    with strategy.scope():
        model = _model(tf_keras)
        updater = getattr(tf_keras.optimizers, OPTIMIZERS[optimizer])(0.05)
        model.compile(updater, "mse", metrics=["mae", tf_keras.metrics.AUC(from_logits=True)])
    callbacks = [_Interruption(stop_at)]
    callbacks += [tf_keras.callbacks.BackupAndRestore(backup)] if backup else []
    data = tf.data.Dataset.range(steps).repeat().map(batch)
    try:
        history = model.fit(data, None, None, epochs, 0, callbacks, steps_per_epoch=steps).history
    except KeyboardInterrupt:
        return None
    return [updater.iterations.numpy(), np.array(list(history.values())), *_values(model.weights)]


def _error_of(work):
    try:
        work()
    except tf.errors.OpError as error:
        return f"{type(error).__name__}: {error.message}"
    return None


def _saved_things(fill):
    strategy, _ = _begin()
    with strategy.scope():
        table = tf.Variable(np.arange(ROWS * WIDTH, dtype="f").reshape(ROWS, WIDTH) * fill)
        small = tf.Variable([1.5 * fill, -2], dtype=tf.bfloat16)
        words = tf.Variable([b"a" * 200 * fill, b""])
    assert len(table.variables) == 2
    return {"table": table, "small": small, "words": words}


def save(prefix, io_device=None):
    """Returns any error."""
    options = tf.train.CheckpointOptions(experimental_io_device=io_device)
    return _error_of(lambda: tf.train.Checkpoint(**_saved_things(1)).write(prefix, options))


def restore(prefix, io_device=None):
    """Returns any error, and else whether each variable has the value that `save` gives it."""
    things, options = _saved_things(0), tf.train.CheckpointOptions(experimental_io_device=io_device)
    return _error_of(lambda: tf.train.Checkpoint(**things).read(prefix, options)) or all(
        np.array_equal(ours.numpy(), saved.numpy())
        for ours, saved in zip(things.values(), _saved_things(1).values(), strict=True)
    )


def lacking_op():
    """The errors of a step and of an eager op that need a kernel that we lack, and a count."""
    strategy, coordinator = _begin()
    with strategy.scope():
        counter = tf.Variable(0.0)

    @tf.function
    def step():
        counter.assign_add(1.0)
        with tf.device(counter.device):
            return tf.math.digamma(counter)

    def run_step():
        coordinator.schedule(step)
        coordinator.join()

    def run_op():
        with tf.device(counter.device):
            tf.math.lgamma(1.0)

    return _error_of(run_step), _error_of(run_op), counter.numpy()


def eager_work():
    """Ops, a function with results, and copies, all placed on a ps by hand."""
    with tf.device("/job:ps/task:0/cpu:0"):
        variable = tf.Variable([1.0, 2.0])
        before = variable.read_value()
        variable.scatter_add(tf.IndexedSlices([10.0], [1]))
        variable[0].assign(5.0)
        doubled, total = tf.function(lambda x: (x * 2, tf.reduce_sum(x + variable)))(before)
        drawn = [tf.random.uniform([2], seed=4) for _ in range(2)]
        generated = tf.random.Generator.from_seed(7)
        drawn += [generated.normal([2]) for _ in range(2)]
    with tf.device("/job:ps/task:1/cpu:0"):
        moved = doubled + 1
    return _values([before, variable, doubled, total, moved, *drawn])


def tickets(steps):
    """Each step takes a number, and its worker needs that to finish the step."""
    strategy, coordinator = _begin()
    with strategy.scope():
        counter = tf.Variable(0)
    with tf.device(counter.device):
        total, draws = tf.Variable(0), tf.Variable(0.0)

    @tf.function
    def step():
        ticket = counter.assign_add(1)
        with tf.device(counter.device):
            drawn = tf.random.uniform([], seed=9)
        total.assign_add(tf.math.minimum(ticket, 1))
        draws.assign_add(drawn)
        return ticket, drawn

    results = [coordinator.schedule(step) for _ in range(steps)]
    coordinator.join()
    taken, drawn = np.array(coordinator.fetch(results)).T
    return [*_values([counter, total, draws]), taken, drawn]


def _random_work(draw, variables, depth=0):
    """A function of a vector that reads and writes variables, some of that in branches."""
    steps = []
    for _ in range(draw.randint(1, 3 if depth else 7)):
        variable, kind = draw.choice(variables), draw.randrange(6 if depth > 1 else 8)
        inner = [_random_work(draw, variables, depth + 1) for _ in range(2 * (kind > 5))]
        steps.append(_one_step(kind, variable, *inner))

    def work(x):
        for step in steps:
            x = step(x)
        return x

    return work


def _one_step(kind, variable, first=None, second=None):
    return [
        lambda x: tf.sin(x + variable),
        lambda x: x / 2 + variable.sparse_read([1, 0]),
        lambda x: (variable.assign(x + 1), x)[1],
        lambda x: (variable.assign_add([1.0, 2.0]), x)[1],
        lambda x: tf.cos(variable.assign_sub(x)),
        lambda x: (variable.scatter_add(tf.IndexedSlices(x[:1], [1])), x)[1],
        lambda x: tf.cond(variable[0] > 1.03, lambda: first(x), lambda: second(x)),
        lambda x: tf.function(first)(x),
    ][kind]


def random_functions(seeds):
    """Returns each one's results and variables, after two steps."""
    found = []
    for seed in seeds:
        strategy, coordinator = _begin(partitioned=False)
        with strategy.scope():
            variables = [tf.Variable([0.5 * number, 1.0]) for number in range(3)]
        step = tf.function(_random_work(random.Random(seed), variables))
        for _ in range(2):
            found.append(coordinator.schedule(step, args=(tf.constant([0.3, 0.7]),)).fetch())
        found += _values(variables)
    return found


def begin_counting():
    """Two variables on one ps. The second is added to only once the worker has seen the first."""
    strategy, _ = _begin()
    with strategy.scope():
        counter = tf.Variable(0)
    with tf.device(counter.device):
        total = tf.Variable(0)
    _job["counts"] = counter, total
    _job["step"] = tf.function(lambda: total.assign_add(tf.minimum(counter.assign_add(1), 1)))
    count(4)


def count(steps):
    for _ in range(steps):
        _job["coordinator"].schedule(_job["step"])
    _job["coordinator"].join()
    return steps


def counts():
    return [int(variable.numpy()) - 4 for variable in _job["counts"]]


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
