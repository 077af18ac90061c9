"""Names for the states that a job passes through, and the keeping of capsules under them.

A capsule is what one rank alone knows at the start of one step: its random generators, its
buffers and its place in the data. All else is the same on every rank.
"""

import threading
from typing import NamedTuple


class Version(NamedTuple):
    """Ranks that are at the same version have the same bits."""

    round: int  # In which the ranks last agreed on a state.
    step: int  # The next to take.

    def after(self, steps: int) -> "Version":
        return self._replace(step=self.step + steps)


class Label(NamedTuple):
    version: Version
    rank: int
    world_size: int


class CapsulePool:
    """Keeps those that a recovery could still want. Safe to share between threads."""

    def __init__(self) -> None:
        self._capsules: dict[Label, bytes] = {}
        self._lock = threading.Lock()

    def keep(self, label: Label, capsule: bytes) -> None:
        # Ranks can be a step apart. And until a round has taken steps, some may not have its state.
        oldest = label._replace(version=label.version.after(-2))
        with self._lock:
            self._capsules[label] = capsule
            if oldest in self._capsules:
                floor = oldest.version.after(-1)  # Other ranks' may arrive a step later.
                self._capsules = {k: v for k, v in self._capsules.items() if k.version >= floor}

    def all(self) -> dict[Label, bytes]:
        with self._lock:
            return dict(self._capsules)
