"""What the stock client runs. Each model keeps its variables on the parameter server."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .rows import RATE, ROW_FLOATS, ROWS_PER_STEP

DENSE_FLOATS = 1 << 20

# A loss, and a function that gives one step's feeds.
Model = tuple[Any, Callable[[], dict[Any, Any]]]


def tiny() -> Model:
    """Linear regression on 16 features."""
    x = tf.placeholder(tf.float32, [8, 16])
    weights = tf.get_variable("weights", [16, 1])
    batch = {x: np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)}
    return tf.reduce_mean(tf.square(tf.matmul(x, weights) - 1)), lambda: batch


def dense() -> Model:
    """Each step reads 4 MB, and sends back a gradient of as much."""
    goal = tf.placeholder(tf.float32, [])
    weights = tf.get_variable("weights", [DENSE_FLOATS])
    return tf.nn.l2_loss(weights - goal), lambda: {goal: 1.0}


def sparse(table_bytes: int) -> Model:
    rows, draw = table_bytes // (4 * ROW_FLOATS), np.random.default_rng(0)
    ids = tf.placeholder(tf.int64, [ROWS_PER_STEP])
    table = tf.get_variable("table", [rows, ROW_FLOATS])
    loss = tf.nn.l2_loss(tf.nn.embedding_lookup(table, ids) - 1)
    return loss, lambda: {ids: draw.integers(rows, size=ROWS_PER_STEP)}


@contextmanager
def training(target: str, build: Callable[[], Model]) -> Iterator[Callable[[], None]]:
    """Gives a function that runs one step. At the end, the server must have counted them all."""
    setter = tf.train.replica_device_setter(1, worker_device="/job:chief")
    with tf.Graph().as_default(), tf.device(setter), tf.variable_scope("", use_resource=True):
        loss, feeds = build()
        counter = tf.train.get_or_create_global_step()
        train = tf.train.GradientDescentOptimizer(RATE).minimize(loss, counter)
        initialise, session = tf.global_variables_initializer(), tf.Session(target)
    steps = 0

    def step() -> None:
        nonlocal steps
        session.run(train, feeds())
        steps += 1

    with session:
        session.run(initialise)
        step()
        yield step
        if (counted := session.run(counter)) != steps:
            raise RuntimeError(f"the server counted {counted} of {steps} steps")


@contextmanager
def stock_clients(target: str, table_bytes: int, count: int) -> Iterator[list[Callable[[], None]]]:
    """Each has a session of its own, and steps `sparse` with no global step, as ours has none."""
    setter = tf.train.replica_device_setter(1, worker_device="/job:chief")
    with ExitStack() as stack:
        with tf.Graph().as_default(), tf.device(setter), tf.variable_scope("", use_resource=True):
            loss, feeds = sparse(table_bytes)
            train = tf.train.GradientDescentOptimizer(RATE).minimize(loss)
            initialise = tf.global_variables_initializer()
            sessions = [tf.Session(target) for _ in range(count)]
        for session in sessions:
            stack.callback(session.close)
        sessions[0].run(initialise)

        def step(session: Any) -> None:
            session.run(train, feeds())

        yield [functools.partial(step, session) for session in sessions]


def open_and_close(target: str) -> None:
    with tf.Session(target, tf.Graph()) as session:
        session.list_devices()  # Nothing is sent until a session is first used.
