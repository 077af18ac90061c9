"""Each kernel gives what stock TensorFlow's gives."""

import numpy as np

from runtime.graphs.kernels import KERNELS, control
from tests.peers.kernel_cases import cases

# Every case runs the first few. Branches are trained through, and ours have tests of their own.
ELSEWHERE = {
    *("Const", "NoOp", "VarHandleOp", "VariableV2", *control.SENDS, *control.RECEIVES),
    *("Switch", "RefSwitch", "RefIdentity", *control.MERGES),
    *("PerdureInitializeOnce", "PerdureSparseApplyAdam", "PerdureHold", "_EagerConst"),
    *("SaveV2", "RestoreV2", "MergeV2Checkpoints", "DisableCopyOnRead"),
}


def test_every_kernel_has_a_case():
    assert {op for op, _, _ in cases()} | ELSEWHERE == set(KERNELS)


def agrees(theirs, ours):
    if isinstance(theirs, tuple) or isinstance(ours, tuple):  # An error, which must have one code.
        return isinstance(theirs, tuple) and isinstance(ours, tuple) and theirs[0] == ours[0] == 3
    return len(theirs) == len(ours) and all(
        (a.dtype, a.shape) == (b.dtype, b.shape)
        and (
            np.allclose(a, b, rtol=3e-5, atol=3e-6, equal_nan=True)
            if a.dtype.kind in "fc"
            else np.array_equal(a, b)
        )
        for a, b in zip(theirs, ours, strict=True)
    )


def test_each_kernel_agrees_with_stock(stock, servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    compared = stock("stock_kernels.compare_all", server.address)
    differing = [case for case in compared if not agrees(*case[1:])]
    for case in differing:
        print(*case, sep="\n")
    assert [op for op, _, _ in differing] == []
    assert [op for op, theirs, _ in compared if isinstance(theirs, tuple)] == [
        *("Div", "CheckNumerics", "Assert", "SparseSoftmaxCrossEntropyWithLogits"),
        *("UnsortedSegmentSum", "Gather", "GatherV2", "GatherV2"),
    ]
