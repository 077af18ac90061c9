"""What every workload has: clients, which work in rounds until one has run without faults."""

import itertools
import time

from tests.simulation.processes import Fiber, Process

PATIENCE_SECONDS = 3600.0  # Longer than any run, so that no client gives up.


class Workload:
    staged = ()  # Subjects that fail on purpose, and which the audit will rightly name.

    def __init__(self, world):
        self.world, self.checker = world, world.checker
        self.require = world.scheduler.require
        self._clients = {}

    def client(self, name, work, *arguments):
        """`work` is blocking code. It gets a random generator, and then the arguments."""
        process = Process(self.world.scheduler, name)
        self.world.processes.append(process)
        self._clients[name] = Fiber(process, lambda: work(process.random, *arguments))

    def rounds(self, random):
        for number in itertools.count():
            is_last = self.world.is_calm
            yield number
            if is_last:
                return
            time.sleep(random.uniform(0, 0.3))

    def unfinished(self):
        """What has yet to happen, in words."""
        return [f"{name} is not done" for name, fiber in self._clients.items() if not fiber.is_done]

    def conclude(self):
        """Check the final state."""
