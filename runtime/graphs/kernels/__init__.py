"""The ops that a worker runs, on NumPy. Importing a family registers its kernels."""

from runtime.graphs.kernels import (
    control,
    files,
    indexing,
    maths,
    neural,
    optimizers,
    reductions,
    sampling,
    shapes,
    variables,
)
from runtime.graphs.kernels.registry import KERNELS

FAMILIES = (
    control,
    variables,
    optimizers,
    maths,
    reductions,
    shapes,
    indexing,
    neural,
    sampling,
    files,
)

__all__ = ["FAMILIES", "KERNELS"]
