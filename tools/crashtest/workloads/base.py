"""What a round asks of a workload."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from random import Random
from typing import ClassVar

# Clients outwait the referee, whose finding names the fault that they are stuck behind.
CALL_SECONDS = 600.0


class Workload(ABC):
    name: ClassVar[str]
    roles: ClassVar[tuple[str, ...]]  # Those that it keeps busy. It is given the first's address.
    clients: ClassVar[int] = 1
    pause_seconds: ClassVar[float]  # On average between steps, which leaves the CPU to restarts.

    def __init__(self, address: str, seed: int) -> None:
        self.address = address
        self.seed = seed
        self.steps = [0] * self.clients  # Those that were answered and checked, by client.
        self.finishing = threading.Event()
        self.resources = ExitStack()

    @abstractmethod
    def open(self) -> None:
        """Connect, and make what the clients share."""

    @abstractmethod
    def run(self, client: int, random: Random) -> Iterator[None]:
        """Be one client, yielding after each step, until `finishing` is set."""

    @abstractmethod
    def check_final_state(self) -> str:
        """Compare what the servers now hold with all that was acknowledged, and sum that up."""
