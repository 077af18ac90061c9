"""Naming a run of a job, so that all of its processes give the coordinator the same name."""

from collections.abc import Mapping

from runtime.coordination.decide.checks import MAX_NAME_BYTES
from runtime.errors import ConfigError, quoted

ATTEMPT_VARIABLE = "PERDURE_ATTEMPT"


def attempt_id(given: str | None, environment: Mapping[str, str]) -> str:
    """The given id, else the environment's, else one from Slurm, else the empty string."""
    name = environment.get(ATTEMPT_VARIABLE) if given is None else given
    if name is None:
        job, step = environment.get("SLURM_JOB_ID"), environment.get("SLURM_STEP_ID")
        # Outside a step, one Slurm job may hold many runs, and they must not share an id.
        restarts = environment.get("SLURM_RESTART_COUNT", "0")
        name = f"slurm-{job}.{step}.{restarts}" if job and step else ""
    if not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise ConfigError(
            f"{quoted(name)} cannot name an attempt. Use up to {MAX_NAME_BYTES:,} bytes of "
            "printable text."
        )
    return name
