"""How often each thing goes wrong. The mix changes, and at any time some faults are absent."""

from dataclasses import dataclass, fields


@dataclass
class Weather:
    # The highest chance for each message:
    lost_messages: float = 0.1
    repeated_messages: float = 0.2
    late_messages: float = 0.05
    # For each use of the database:
    failed_statements: float = 0.03
    slow_statements: float = 0.02
    # For each write:
    ambiguous_commits: float = 0.1
    late_commits: float = 0.05  # It reports failure, and lands afterwards.
    full_disks: float = 0.02
    crashes_at_commits: float = 0.02
    freezes_before_commits: float = 0.02

    def draw(self, random):
        for field in fields(self):
            setattr(self, field.name, field.default * random.choice([0, 0, 0.3, 1]))

    def clear(self):
        for field in fields(self):
            setattr(self, field.name, 0)


def strikes(world, random, fault):
    """Whether a fault of the `Weather` happens now."""
    happens = random.random() < getattr(world.weather, fault)
    world.scheduler.counts[fault.replace("_", " ")] += happens
    return happens
