"""Inputs for each kernel. A list is a list of tensors, and anything else is one tensor."""

from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16


class Var(NamedTuple):
    value: np.ndarray


_draw = np.random.default_rng(0)


def real(*shape, dtype=np.float32):
    return (_draw.normal(size=shape) * 3).astype(dtype)


def positive(*shape):
    return np.abs(real(*shape)) + np.float32(0.1)


def ints(*values):
    return np.array(values, np.int32)


f32 = np.float32
X, Y, P = real(3, 4), real(3, 4), positive(3, 4)
WHOLE, DIVISORS = ints(7, -7, 0, 9), ints(2, 2, -3, -4)
TRUTHS = np.array([[True, False, True, True]] * 3)
ODD = np.array([np.nan, np.inf, 0, -0.5, 2.5], f32)


def _elementwise():
    for op in [
        "Neg",
        "Abs",
        "Sign",
        "Square",
        "Relu",
        "Relu6",
        "ZerosLike",
        "OnesLike",
        "Identity",
        "Snapshot",
    ]:
        yield from [(op, [X], {}), (op, [WHOLE], {})]
    for op in [
        "Exp",
        "Expm1",
        "Sin",
        "Cos",
        "Elu",
        "Softplus",
        "Sigmoid",
        "Tanh",
        "Softmax",
        "LogSoftmax",
        "L2Loss",
    ]:
        yield from [(op, [X], {}), (op, [real(2, 3, dtype=np.float64)], {})]
    for op in [
        "Sqrt",
        "Rsqrt",
        "Reciprocal",
        "Inv",
        "Log",
        "Log1p",
        "StopGradient",
        "PreventGradient",
    ]:
        yield op, [P], {}
    for op in ["Floor", "Ceil", "Round", "IsNan", "IsInf", "IsFinite"]:
        yield op, [ODD], {}
    arithmetic = "Add AddV2 Sub Mul Div FloorDiv FloorMod Maximum Minimum SquaredDifference"
    for op in f"{arithmetic} Equal NotEqual Less LessEqual Greater GreaterEqual".split():
        yield from [(op, [X, real(4)], {}), (op, [WHOLE, DIVISORS], {})]
    for op in ["RealDiv", "DivNoNan", "MulNoNan"]:
        yield op, [X, np.array([1, 0, 2, 3], f32)], {}
    for name in [
        "Sqrt",
        "Rsqrt",
        "Reciprocal",
        "Relu",
        "Relu6",
        "Elu",
        "Softplus",
        "Sigmoid",
        "Tanh",
        "LeakyRelu",
    ]:
        yield f"{name}Grad", [X, Y], {}
    yield from [("Pow", [P, Y], {}), ("Pow", [WHOLE, 2], {}), ("LogicalNot", [TRUTHS], {})]
    yield from [(op, [TRUTHS, ~TRUTHS[:, ::-1]], {}) for op in ("LogicalAnd", "LogicalOr")]
    yield from [("Add", [np.array([b"a", b"bc"]), b"d"], {}), ("LeakyRelu", [X], {"alpha": 0.3})]
    yield from [("Mul", [X.astype(t), Y.astype(t)], {}) for t in ("f2", "c8", "i1", "i8")]
    yield from [("Cast", [P], {"DstT": t}) for t in ("int32", "bool", "float16", "uint8")]
    yield from [("AddN", [[X, Y, P]], {}), ("ClipByValue", [X, f32(-1), f32(2)], {})]
    yield from [("Select", [TRUTHS[0, :3], X, Y], {}), ("SelectV2", [TRUTHS[0], X, f32(1)], {})]
    yield from [("Div", [WHOLE, 0], {}), ("CheckNumerics", [ODD], {"message": "m"})]
    yield from [
        ("CheckNumerics", [X], {"message": "m"}),
        ("EnsureShape", [X], {"shape": [None, 4]}),
    ]
    yield from [("Assert", [truth, [X]], {}) for truth in (True, False)]
    yield from [("IdentityN", [[X, WHOLE]], {}), ("PlaceholderWithDefault", [X], {"shape": None})]


def _layers_and_reductions():
    yield "MatMul", [X, real(4, 2)], {}
    yield "MatMul", [X, real(2, 3)], {"transpose_a": True, "transpose_b": True}
    yield "BatchMatMul", [real(2, 3, 4), real(2, 3, 4)], {"adj_x": True}
    yield "BatchMatMulV2", [real(2, 3, 4), X], {"adj_y": True}
    yield from [("BiasAdd", [X, real(4)], {}), ("BiasAddGrad", [real(2, 3, 4)], {})]
    yield "BiasAdd", [real(2, 3, 4, 1), real(3)], {"data_format": "NCHW"}
    for fused in (["BiasAdd"], ["BiasAdd", "Relu"], ["BiasAdd", "Elu"]):
        yield "_FusedMatMul", [X, real(4, 2), [real(2)]], {"fused_ops": fused}
    yield "_UnaryOpsComposition", [P], {"op_names": ["Sqrt", "Neg", "Tanh"]}
    yield "SoftmaxCrossEntropyWithLogits", [X, P / P.sum(1, keepdims=True)], {}
    for labels in (ints(0, 3, 1), ints(0, 4, 1)):
        yield "SparseSoftmaxCrossEntropyWithLogits", [X, labels], {}
    for op in ["Sum", "Prod", "Mean", "Max", "Min"]:
        yield from [(op, [X, -1], {"keep_dims": True}), (op, [X, ints()], {})]
        yield from [(op, [-WHOLE, ints(0)], {}), (op, [real(0, 2), 0], {})]
    yield from [(op, [TRUTHS, 0], {}) for op in ("All", "Any")]
    yield from [("ArgMax", [X, 1], {}), ("ArgMin", [X, 0], {"output_type": "int32"})]
    yield from [("Cumsum", [X, 1], {"exclusive": flag, "reverse": flag}) for flag in (True, False)]
    yield from [("UnsortedSegmentSum", [X, s, 3], {}) for s in (ints(2, -1, 2), ints(0, 1, 3))]


def _shapes_and_indexing():
    yield from [(op, [X], {}) for op in ("Shape", "Size", "Rank")]
    yield from [("ShapeN", [[X, P[0]]], {}), ("Reshape", [X, ints(2, -1)], {})]
    yield from [("ExpandDims", [X, -1], {}), ("Squeeze", [real(1, 2, 1)], {"squeeze_dims": [2]})]
    yield from [("Transpose", [X, ints(1, 0)], {}), ("InvertPermutation", [ints(2, 0, 1)], {})]
    yield from [("BroadcastTo", [X, ints(2, 3, 4)], {}), ("Fill", [ints(2, 3), f32(2)], {})]
    yield from [("Range", [9, 2, -3], {}), ("Range", [f32(0), f32(1), f32(0.3)], {})]
    yield from [("Tile", [X, ints(2, 1)], {}), ("Pad", [X, ints([1, 0], [2, 1])], {})]
    yield from [("Pack", [[X, Y]], {"axis": 1}), ("Unpack", [X], {"num": 4, "axis": 1})]
    yield from [("ConcatV2", [[X, Y], -1], {}), ("ConcatOffset", [1, [ints(3, 4), ints(3, 2)]], {})]
    yield from [
        ("Split", [1, X], {"num_split": 2}),
        ("SplitV", [X, ints(1, -1), 1], {"num_split": 2}),
    ]
    for shapes in ([(2, 1, 4), (3, 1)], [(1, 3), (1, 3)], [(), (1, 2)], [(1, 3), (3,)]):
        yield "BroadcastGradientArgs", [ints(*shape) for shape in shapes], {}
    yield from [("GatherV2", [X, ints([2], [0]), axis], {}) for axis in (0, -1)]
    yield from [("Gather", [X, 1], {}), ("Gather", [X, ints(-1)], {})]
    yield from [
        ("GatherV2", [Var(X), ints(2, 2), 0], {}),
        ("ResourceGather", [Var(X), 2], {"dtype": f32}),
        ("ResourceGather", [Var(X), ints([3], [0], [1])], {"dtype": f32, "batch_dims": 1}),
        ("GatherV2", [X, ints(3, 0, 1), 1], {"batch_dims": 1}),
        ("GatherV2", [real(2, 3, 4, 2), ints([3, 0], [1, 1]), 2], {"batch_dims": 1}),
        ("GatherV2", [real(2, 1, 4), ints([[3, 0]], [[1, 1]]), -1], {"batch_dims": -1}),
        ("GatherV2", [X, ints([3], [0]), 1], {"batch_dims": 1}),
        ("GatherV2", [X, ints([2], [0], [1]), 0], {"batch_dims": 1}),
    ]
    yield "Slice", [X, ints(1, 1), ints(-1, 2)], {}
    spans = [ints(1, 3), ints(2, 0), ints(1, -2)]
    for mask in ["begin", "end", "ellipsis", "new_axis", "shrink_axis"]:
        yield "StridedSlice", [X, *spans], {f"{mask}_mask": 1}
    yield "StridedSliceGrad", [ints(3, 4), *spans, real(1, 2)], {}
    yield from [("Unique", [ints(5, 1, 5, 9, 0, 1)], {}), ("Where", [TRUTHS], {})]
    yield from [("OneHot", [ints(1, -1, 2), 4, f32(1), f32(0)], {"axis": a}) for a in (0, -1)]
    yield "DynamicPartition", [X, ints(1, 0, 1)], {"num_partitions": 3}
    for op in ("DynamicStitch", "ParallelDynamicStitch"):
        yield op, [[ints(4, 0, 2), ints(1, 3)], [X, Y[:2]]], {}
    for op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
        yield op, [ints(37, 5)], {"dtype": f32, "seed": 87654321, "seed2": -(2**40)}
    yield "RandomUniformInt", [ints(5), 3, 4], {}


def _variables():
    rows, some = ints(2, 0, 2), real(3, 4)
    for name in ("Assign", "AssignAdd", "AssignSub"):
        yield from [(op, [Var(X), Y], {}) for op in (name, f"{name}VariableOp")]
    yield from [(op, [Var(X)], {}) for op in ("VarIsInitializedOp", "IsVariableInitialized")]
    yield from [("ReadVariableOp", [Var(X)], {"dtype": f32}), ("VariableShape", [Var(X)], {})]
    rate, half, small = f32(0.1), f32(0.5), f32(0.01)
    for prefix in ("", "Resource"):
        for name in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]:
            yield f"{prefix}Scatter{name}", [Var(X), rows, some], {}
        yield f"{prefix}ScatterAdd", [Var(X), rows, half], {}
        yield f"{prefix}ApplyGradientDescent", [Var(X), rate, Y], {}
        for flag in (True, False):
            adam = [Var(X), Var(Y), Var(P), half, half, rate, f32(0.9), f32(0.99), small, some]
            yield f"{prefix}ApplyAdam", adam, {"use_nesterov": flag}
            for kind, grad in (("Apply", [some]), ("SparseApply", [some, rows])):
                op, two, three = prefix + kind, [Var(X), Var(P)], [Var(X), Var(P), Var(Y)]
                yield f"{op}Momentum", [*two, rate, *grad, half], {"use_nesterov": flag}
                yield f"{op}Adagrad", [*two, rate, *grad], {"update_slots": flag}
                yield f"{op}AdagradV2", [*two, rate, small, *grad], {"update_slots": flag}
                ftrl, by_rate = [*three, *grad, rate, f32(2), half], {"multiply_linear_by_lr": flag}
                yield f"{op}Ftrl", [*ftrl, f32(-0.5)], by_rate
                yield f"{op}FtrlV2", [*ftrl, small, f32(-0.3)], by_rate


def _for_keras():
    rate, half, places = f32(0.1), f32(0.5), np.array([[2, 1], [0, 3], [2, 0]], np.int32)
    for flag in (True, False):
        two, nesterov = [Var(X), Var(P)], {"use_nesterov": flag}
        yield "ResourceApplyKerasMomentum", [*two, rate, Y, half], nesterov
        yield "ResourceSparseApplyKerasMomentum", [*two, rate, Y, ints(2, 0, 1), half], nesterov
    for indices, updates in ((places, real(3)), (places[:2, :1], real(2, 4))):
        yield from [
            ("GatherNd", [X, indices], {}),
            ("ResourceGatherNd", [Var(X), indices], {"dtype": f32}),
            ("ScatterNd", [indices, updates, ints(3, 4)], {}),
        ]
        for name in ("Update", "Add", "Sub", "Min", "Max"):
            yield f"TensorScatter{name}", [X, indices, updates], {}
            yield f"ResourceScatterNd{name}", [Var(X), indices, updates], {}
    yield "ResourceStridedSliceAssign", [Var(X), ints(1), ints(3), ints(1), Y[:2]], {}
    yield from [("ReverseV2", [X, ints(1)], {}), ("DiagPart", [X[:, :3]], {})]
    yield from [("MatrixDiagPartV3", [X, 1, f32(0)], {}), ("Qr", [X.T], {})]
    yield from [("Bitcast", [X[:, :2]], {"type": t}) for t in (np.int32, np.uint8, np.int64)]
    yield "ShardedFilename", [b"part", 3, 12], {}


def _stateless():
    key, counter = np.array([2**63 + 5], np.uint64), np.array([77, 2**40], np.uint64)
    drawing = [ints(37, 5), key, counter, 1]
    yield "StatelessRandomGetAlg", [], {}
    yield from [("StatelessRandomGetKeyCounter", [seed], {}) for seed in (ints(0, 0), ints(-3, 9))]
    for op in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
        yield from [
            (f"Stateless{op}V2", drawing, {"dtype": t}) for t in (f32, np.float16, bfloat16)
        ]
    yield from [
        ("StatelessRandomUniformFullIntV2", drawing, {"dtype": t}) for t in ("int32", "uint64")
    ]
    for dtype in (np.int32, np.int64):
        yield "StatelessRandomUniformIntV2", [*drawing, dtype(-4), dtype(1000)], {}
    yield "RngReadAndSkip", [Var(np.array([-1, 2, 3], np.int64)), 1, np.uint64(10)], {}


def _bfloat16():
    x, y, p, rate = (np.asarray(each, bfloat16) for each in (X, Y, P, 0.25))
    yield from [(op, [x, y], {}) for op in ("AddV2", "Mul", "RealDiv", "Less")]
    yield from [
        ("Sqrt", [p], {}),
        ("MatMul", [np.rint(x), np.rint(y.T)], {}),
        ("Fill", [ints(2), rate], {}),
    ]
    yield from [("Cast", [x], {"DstT": f32}), ("Cast", [X], {"DstT": bfloat16})]
    yield "Sum", [np.ones(1000, bfloat16), 0], {}
    yield "AssignSubVariableOp", [Var(x), y], {}
    yield "ResourceScatterAdd", [Var(x), ints(2, 0, 1), y], {}
    yield "ResourceApplyGradientDescent", [Var(x), rate, y], {}


def cases():
    first = _elementwise(), _layers_and_reductions(), _shapes_and_indexing(), _variables()
    return [case for each in (*first, _for_keras(), _stateless(), _bfloat16()) for case in each]
