"""Virtual time. One thing runs at a time, in an order that only the seed decides."""

import hashlib
import heapq
import itertools
import random
from collections import Counter


class Violation(Exception):
    """A promise was broken."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Scheduler:
    def __init__(self, seed, echo=None):
        self.seed = seed
        self.now = 0.0
        self.process = None  # The one whose code is running.
        self.fiber = None  # Set while that code is of the blocking kind.
        self.is_over = False
        self.counts = Counter()
        self.trace = hashlib.sha256()
        self._echo = echo
        self._failure = None
        self._queue = []
        self._order = itertools.count()

    def random(self, name):
        """A generator for each party, so that none shifts the draws of another."""
        return random.Random(f"{self.seed}/{name}")

    def note(self, text):
        line = f"{self.now:10.6f} {text}"
        self.trace.update(line.encode())
        if self._echo is not None:
            self._echo(line)

    def require(self, condition, promise, detail):
        """Ends the run without raising here, where the product would catch it and carry on."""
        if not condition:
            self.fail(Violation(promise, detail))

    def fail(self, error):
        if self._failure is None and not self.is_over:
            self.note(f"FAILED {error}")
            self._failure = error

    def after(self, delay, action, process=None):
        """An action of a process waits while that is frozen, and is dropped once it is dead."""
        heapq.heappush(self._queue, (self.now + max(delay, 0), next(self._order), action, process))

    def skip(self, seconds):
        """Let time pass, if nothing else is due meanwhile. It saves a switch of threads."""
        is_clear = self._queue and self._queue[0][0] > self.now + seconds and not self._failure
        if is_clear:
            self.now += seconds
        return is_clear

    def run(self, seconds, until=lambda: False):
        deadline = self.now + seconds
        self.after(seconds, lambda: None)
        while self.now < deadline and not until():
            self.now, _, action, self.process = heapq.heappop(self._queue)
            if self.process is None:
                action()
            else:
                self.process.perform(action)
            self.counts["steps"] += 1
            self.raise_failure()

    def raise_failure(self):
        if self._failure is not None:
            raise self._failure
