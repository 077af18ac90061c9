"""The public way to ask for data workers on Ray."""

from typing import Any

from runtime.data.errors import whole_number

MAX_WORKERS = 4096
_OURS = {"name", "namespace", "lifetime", "get_if_exists", "max_restarts", "max_task_retries"}


class RayWorkers:
    """Data workers as Ray's actors, whose number follows what the trainers need.

    Loaders of one job that are given equal `RayWorkers` share one pool, which ends with them.

    Args:
        min, max: The fewest and the most workers.
        start_timeout: Seconds that a loader waits while Ray has room for no worker. Raise it if
            Ray's autoscaler has to add the first node.
        options: Ray's own, for each actor, such as `num_cpus`, `resources` and `runtime_env`.
    """

    def __init__(
        self, *, min: int = 1, max: int = 64, start_timeout: float = 60.0, **options: Any
    ) -> None:
        self.min = whole_number("min", min, 1, MAX_WORKERS)
        self.max = whole_number("max", max, self.min, MAX_WORKERS)
        if not (isinstance(start_timeout, int | float) and start_timeout > 0):
            raise ValueError(f"start_timeout must be above 0 seconds, not {start_timeout!r}")
        if taken := sorted(_OURS & options.keys()):
            raise ValueError(f"the pool sets {taken[0]}= for its actors itself. Leave it out.")
        self.start_timeout = start_timeout
        self.options = {"num_cpus": 1, "scheduling_strategy": "SPREAD", **options}

    def __repr__(self) -> str:
        return f"RayWorkers(min={self.min}, max={self.max})"  # Options may hold secrets.
