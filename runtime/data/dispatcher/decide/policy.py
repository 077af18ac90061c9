"""The dispatcher's options. What they decide is journaled, so they may change at a restart."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Policy:
    worker_timeout: float = 15.0
    job_timeout: float = 300.0
    max_stored_bytes: int | None = None  # Of datasets and commits.
    # The rest concern stock clients alone.
    iteration_timeout: float = 300.0
    collect_dynamic: bool = False
    reissue: bool = True
    worker_addresses: tuple[str, ...] = ()
    deployment_mode: int = 0
