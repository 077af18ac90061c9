"""Runs one op on stock TensorFlow and on a worker of ours, by way of a stock master."""

import re

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.framework.op_def_library import _apply_op_helper

from tests.peers.kernel_cases import Var, cases
from tests.peers.stock_training import propagating


def _default(value):
    kind = value.WhichOneof("value")
    return [] if kind == "list" else getattr(value, kind)


def _build(op, inputs, attrs):
    """Returns its initializers, what to fetch, and the variables to read afterwards."""
    is_resource = (
        re.search("Resource|Variable|VarIs|Rng", op.removeprefix("IsVariable")) is not None
    )
    variables = []

    def tensor(given):
        if isinstance(given, Var):
            variables.append(tf.Variable(given.value, use_resource=is_resource))
            return variables[-1].handle if is_resource else variables[-1]._ref()
        return tf.constant(given)

    graph = tf.get_default_graph()
    arguments = [[*map(tensor, x)] if isinstance(x, list) else tensor(x) for x in inputs]
    definition = graph.op_def_for_type(op)
    names = [argument.name for argument in definition.input_arg]
    for attr in definition.attr:  # The generated wrappers would fill these in.
        if attr.name not in attrs and attr.HasField("default_value") and attr.type != "type":
            attrs = {**attrs, attr.name: _default(attr.default_value)}
    for name in {"out_type", "out_idx", "output_type"} & {attr.name for attr in definition.attr}:
        attrs = {name: "int64" if name == "output_type" else "int32", **attrs}
    node = _apply_op_helper(op, "tested", **dict(zip(names, arguments, strict=True)), **attrs)[2]
    return [v.initializer for v in variables], node.outputs or node, variables


def compare_all(address):
    """For each case: its op, and the results of two runs on stock and on ours."""
    target, config = propagating([address])
    options = config.graph_options
    options.rewrite_options.disable_meta_optimizer = True
    options.rewrite_options.constant_folding = RewriterConfig.OFF
    options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    compared = []
    for op, inputs, attrs in cases():
        outcomes = []
        for device in ("/job:chief", "/job:ps"):
            with tf.Graph().as_default(), tf.device(device), tf.Session(target, config=config) as s:
                initializers, fetch, variables = _build(op, inputs, attrs)
                try:
                    s.run(initializers)
                    outputs = [s.run(fetch) for _ in range(2)]
                    flat = tf.nest.flatten([outputs, s.run(variables)])
                    outcomes.append([np.asarray(x) for x in flat if x is not None])
                except tf.errors.OpError as error:
                    outcomes.append((error.error_code, error.message))
        compared.append((op, *outcomes))
    return compared
