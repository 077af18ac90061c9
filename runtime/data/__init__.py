"""Plain Python pipelines, delivered exactly once and in the same order through any crash."""

from typing import TYPE_CHECKING

from runtime.data.errors import DataError, ReplacedError, StateError
from runtime.exports import lazy_exports

if TYPE_CHECKING:
    from runtime.data.dataset import Dataset
    from runtime.data.loader.loader import Loader
    from runtime.data.pools.ray.options import RayWorkers
    from runtime.data.tfdata.registration import register

__all__ = [
    "DataError",
    "Dataset",
    "Loader",
    "RayWorkers",
    "ReplacedError",
    "StateError",
    "register",
]
__getattr__ = lazy_exports(
    __name__, __all__, ".pools.ray.options", ".dataset", ".loader.loader", ".tfdata.registration"
)
