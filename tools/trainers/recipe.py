"""What the job is to do, as the one argument of its script."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, Self

Loop = Literal["job", "plain", "peer", "torchft"]
REPLICA_VARIABLE = "TORCHFT_REPLICA"


@dataclass(frozen=True)
class Recipe:
    folder: str  # For its log, its checkpoints and the orders that it is left.
    steps: int
    # "plain" is stock DDP on the same batches. "peer" is that with its data already in memory,
    # and a checkpoint by `torch.save`. "torchft" has that data too, and an agent for each rank.
    loop: Loop = "job"
    checkpoint_steps: int | None = None
    pause: float = 0.0  # Seconds in each step that stand for an accelerator's work.
    extra_megabytes: int = 0  # Of weights and optimizer state.
    timeout: float = 60.0

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))
