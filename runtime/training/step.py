"""One try at one training step."""

import enum
from collections.abc import Callable
from typing import Any, Self


class Outcome(enum.Enum):
    DONE = enum.auto()
    LOST = enum.auto()  # With another rank.
    FAILED = enum.auto()  # By the user's own error.


class Step:
    """Do the step's work inside `with step`. If a rank is lost, the block ends early and quietly.

    Attributes:
        number: Counts from 0. The same number comes again if the step has to be redone.
        epoch: That of its first batch, from 0.
        batches: As many as `Job.steps` was asked for.
        done: After the block, whether it ran to its end. That is so at most once for each number
            on each rank, unless the job goes back to a checkpoint. Log and evaluate only if it is.
    """

    def __init__(
        self,
        number: int,
        epoch: int,
        batches: list[Any],
        end: Callable[[BaseException | None], Outcome],
    ) -> None:
        self.number, self.epoch, self.batches = number, epoch, batches
        self.done = False
        self._end = end
        self._was_entered = False
        self._outcome: Outcome | None = None

    def __repr__(self) -> str:
        return f"<Step {self.number}>"

    @property
    def batch(self) -> Any:
        if len(self.batches) > 1:
            raise ValueError(f"this step has {len(self.batches)} batches. Use step.batches.")
        return self.batches[0]

    def __enter__(self) -> Self:
        if self._was_entered:
            raise RuntimeError(
                "each step can be entered once. Put all its work in one `with step`."
            )
        self._was_entered = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._outcome = self._end(error)
        self.done = self._outcome is Outcome.DONE
        return self._outcome is Outcome.LOST
