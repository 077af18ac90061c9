"""A loader's position for `torch.distributed.checkpoint`."""

import json
from typing import Any, Protocol

from runtime.data.errors import StateError
from runtime.data.loader.ranks import torch_distributed


class Resumable(Protocol):
    @property
    def world_size(self) -> int: ...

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
        states = [self._loader.state_dict()]
        if distributed := torch_distributed():
            ours, states = states[0], [{}] * distributed.get_world_size(self._group)
            distributed.all_gather_object(states, ours, group=self._group)
        by_rank = {state["rank"]: state for state in states}
        if len(by_rank) != self._loader.world_size:
            raise StateError(
                f"only {len(by_rank)} of the loader's {self._loader.world_size} ranks are in this "
                "torch.distributed group. Pass the Loader a process_group that has them all."
            )
        return {"ranks": json.dumps(list(by_rank.values()))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        try:
            states = json.loads(state_dict["ranks"])
        except (LookupError, TypeError, ValueError, RecursionError):
            raise StateError(
                "this is not a loader's checkpoint, or it is damaged. "
                "Pass what `checkpointable().state_dict()` returned."
            ) from None
        self._loader.load_state_dict(states, strict=self._strict)
