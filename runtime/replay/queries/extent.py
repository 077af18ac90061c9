"""The stretch of time that a journal is about, leaving out events from a clock that was wrong."""

from collections.abc import Collection
from dataclasses import dataclass

_HOUR = 3600 * 10**6
_YEAR = 365 * 24 * _HOUR
_MOST_SQUEEZE = 20  # A few strays may make the timeline this many times as long, and no more.


@dataclass
class Period:
    start: int
    end: int
    events: int = 0

    def __contains__(self, time: int) -> bool:
        return self.start <= time <= self.end

    def distance(self, other: "Period") -> int:
        return max(other.start - self.end, self.start - other.end)


class Extent:
    """Counts events by the hour, so that its size does not depend on their number."""

    def __init__(self) -> None:
        self._hours: dict[int, Period] = {}

    def add(self, time: int) -> None:
        hour = self._hours.get(time // _HOUR)
        if hour is None:
            hour = self._hours[time // _HOUR] = Period(time, time)
        elif time > hour.end:
            hour.end = time
        elif time < hour.start:
            hour.start = time
        hour.events += 1

    def whole(self) -> Period:
        return _joined(self._hours.values())

    def main(self) -> Period:
        """Grows from the busiest spell, over every other that is near it or is no mere stray."""
        spells = sorted(self._spells(), key=lambda spell: (spell.events, spell.start))
        main = spells.pop() if spells else Period(0, 0)
        while near := [spell for spell in spells if _belongs(spell, main)]:
            spells = [spell for spell in spells if not _belongs(spell, main)]
            main = _joined([main, *near])
        return main

    def _spells(self) -> list[Period]:
        """Periods in which no hour passed without an event."""
        spells: list[list[Period]] = []
        for _, hour in sorted(self._hours.items()):
            if not spells or spells[-1][-1].distance(hour) > _HOUR:
                spells.append([])
            spells[-1].append(hour)
        return list(map(_joined, spells))


def _belongs(spell: Period, main: Period) -> bool:
    distance = main.distance(spell)
    is_stray = spell.events <= max(2, main.events // 100) or distance > _YEAR
    return not is_stray or distance <= _MOST_SQUEEZE * (main.end - main.start)


def _joined(parts: Collection[Period]) -> Period:
    start = min((part.start for part in parts), default=0)
    end = max((part.end for part in parts), default=0)
    return Period(start, end, sum(part.events for part in parts))
