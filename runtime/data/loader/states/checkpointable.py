"""A loader's position for `torch.distributed.checkpoint`."""

import json
from typing import Any, Protocol

from runtime.data.errors import StateError
from runtime.data.loader.ranks import from_all_ranks


class Resumable(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Any, *, strict: bool) -> None: ...


class Checkpointable:
    """That library keeps only one rank's value for each key, so each rank's value holds them all.

    It is one string, since nested values are flattened into keys that must match on loading.
    """

    def __init__(self, loader: Resumable, process_group: Any, strict: bool) -> None:
        self._strict = strict
        self._loader = loader
        self._group = process_group

    def state_dict(self) -> dict[str, Any]:
        """A collective call: every process of the group has to make it."""
        return gather_states(self._loader.state_dict(), self._group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        states = ungathered(state_dict)
        self._loader.load_state_dict(states, strict=self._strict)


def gather_states(own: dict[str, Any], process_group: Any) -> dict[str, Any]:
    states = from_all_ranks(own, process_group) if own["world_size"] > 1 else [own]
    by_rank = {state["rank"]: state for state in states}
    if len(by_rank) != own["world_size"]:
        raise StateError(
            f"only {len(by_rank)} of the loader's {own['world_size']} ranks are in this "
            "torch.distributed group. Pass the Loader a process_group that has them all."
        )
    return {"ranks": json.dumps(list(by_rank.values()))}


def ungathered(gathered: Any) -> Any:
    try:
        return json.loads(gathered["ranks"])
    except (LookupError, TypeError, ValueError, RecursionError):
        raise StateError(
            "this is not a loader's checkpoint, or it is damaged. "
            "Pass what `checkpointable().state_dict()` returned."
        ) from None
