"""Keys with their values and queues, in order so that a directory costs no more than its size."""

import bisect
from collections import deque
from dataclasses import dataclass, field


def normalized(key: str) -> str:
    """Without leading, trailing or repeated slashes."""
    return "/".join(filter(None, key.split("/")))


@dataclass
class Keyspace:
    values: dict[str, bytes] = field(default_factory=dict)
    ordered: list[str] = field(default_factory=list)
    size: int = 0
    queues: dict[str, deque[bytes]] = field(default_factory=dict)  # None is empty.
    queued: int = 0

    def has(self, key: str) -> bool:
        return key in self.values or key in self.queues

    def growth(self, key: str, value: bytes) -> int:
        old = self.values.get(key)
        return len(key) + len(value) if old is None else len(value) - len(old)

    def below(self, directory: str) -> list[str]:
        return self.ordered[self._span(directory)]

    def set(self, key: str, value: bytes) -> None:
        self.size += self.growth(key, value)
        if key not in self.values:
            bisect.insort(self.ordered, key)
        self.values[key] = value

    def delete(self, key: str) -> None:
        """Remove a key and everything below it."""
        self.size -= sum(len(each) + len(self.values.pop(each)) for each in self.below(key))
        del self.ordered[self._span(key)]
        self.discard(key)

    def discard(self, key: str) -> None:
        if key in self.values:
            del self.ordered[bisect.bisect_left(self.ordered, key)]
            self.size -= len(key) + len(self.values.pop(key))

    def push(self, key: str, value: bytes) -> None:
        self.queues.setdefault(key, deque()).append(value)
        self.size += len(key) + len(value)
        self.queued += 1

    def pop(self, key: str) -> None:
        self.size -= len(key) + len(self.queues[key].popleft())
        self.queued -= 1
        if not self.queues[key]:
            del self.queues[key]

    def _span(self, directory: str) -> slice:
        # "0" is the character after "/".
        first, end = (bisect.bisect_left(self.ordered, directory + mark) for mark in "/0")
        return slice(first, end)
