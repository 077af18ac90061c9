"""The data that the page draws."""

import shlex
from collections.abc import Collection
from typing import Any

from runtime.replay.queries.overview import AT_THE_END, Bar, Overview, StreamTimeline, title_before
from runtime.replay.queries.states import State, is_table
from runtime.replay.results import Finding, Goodput
from runtime.replay.storage.view import STOPPED, JournalView
from runtime.replay.text.times import in_utc, to_datetime, to_micros
from runtime.replay.text.words import (
    SHOWN_CHARACTERS,
    brief,
    counted,
    duration,
    escaped,
    is_blank,
    listed,
)

from ..audit import verdict
from ..goodput import PURPOSES, cause, headline, slow_ranks

MOST_ROWS = 100  # Of each table in a state, beside those that findings are about.
MOST_INTERRUPTIONS = 200  # Of each job.


def content(view: JournalView, found: Overview) -> dict[str, Any]:
    """What many events or points have in common is stored once, and referred to by its number."""
    subjects = _numbered([line.subjects for line in found.lines])
    states = {(s.stream, s.position): s for point in found.states.values() for s in point}
    numbers, titles = _numbered(states), _numbered(found.states)
    suspects = {_name(finding) for finding in found.findings}
    is_summarised = len(found.lines) < found.whole.events
    return {
        "journal": escaped(view.database.name),
        "main": found.main,
        "whole": found.whole,
        "total": found.whole.events,
        "verdict": verdict(found.findings),
        "problems": [escaped(str(problem)) for problem in view.problems],
        "findings": [_finding(finding, titles) for finding in found.findings],
        "goodput": list(map(_goodput, found.jobs)),
        "lanes": [_lane(lane, is_summarised) for lane in found.lanes],
        "subjects": [[each[:SHOWN_CHARACTERS] for each in some] for some in subjects],
        "events": [(*line[:-1], subjects[line.subjects]) for line in found.lines],
        "states": [_state(state, suspects) for state in states.values()],
        "points": [
            {"title": escaped(title), "states": [numbers[s.stream, s.position] for s in point]}
            for title, point in found.states.items()
        ],
    }


def _numbered(items: Collection[Any]) -> dict[Any, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}


def _name(finding: Finding) -> str:
    """Its subject, as a table of the state shows it."""
    return finding.subject and brief(finding.subject.partition(":")[2])


def _finding(finding: Finding, points: dict[str, int]) -> dict[str, Any]:
    point = title_before(finding.cause) if finding.cause else AT_THE_END
    return vars(finding) | {
        "subject": finding.subject and shlex.quote(escaped(finding.subject)),
        "name": _name(finding),
        "time": finding.time and to_micros(finding.time),
        "point": points.get(point) if finding.stream else None,
    }


def _goodput(job: Goodput) -> dict[str, Any]:
    def words(purpose: str, share: float) -> str:
        return f"{PURPOSES[purpose]} {share:.1%} ({duration(1e6 * job.seconds[purpose])})"

    costliest = sorted(job.interruptions, key=lambda each: -each.seconds)[:MOST_INTERRUPTIONS]
    return {
        "headline": headline(job),
        "shares": [{"purpose": p, "share": s, "words": words(p, s)} for p, s in job.shares.items()],
        "slow_ranks": slow_ranks(job),
        "count": len(job.interruptions),
        "interruptions": [
            {
                "time": to_micros(each.time),
                "cost": round(1e6 * each.seconds),
                "hosts": listed(map(brief, each.hosts), most=3) if each.hosts else "",
                "event": each.event,
                "cause": cause(each),
            }
            for each in sorted(costliest, key=lambda each: each.time)
        ],
    }


def _lane(lane: StreamTimeline, is_summarised: bool) -> dict[str, Any]:
    def in_order(bars: list[Bar]) -> list[dict[str, Any]]:
        return [bar._asdict() for bar in sorted(bars, key=lambda bar: (bar.start, bar.position))]

    notes = [counted(lane.kinds.total(), "event")]
    notes += [counted(lane.crashes, "crash")] if lane.crashes else []
    ending = "stopped cleanly" if lane.last.kind == STOPPED else "no stop recorded"
    notes.append(f"then {ending}" if lane.crashes else ending)
    notes += [f"{lane.left_out:,} shorter bars not drawn"] if lane.left_out else []
    return {
        "name": lane.stream.name,
        "notes": notes,
        "start": lane.start,
        "end": lane.alive_at,
        "outages": in_order(lane.outages),
        "bars": in_order(lane.bars),
        "strays": lane.strays,
        # With every event at hand, the page counts for itself, and so at any zoom.
        "activity": list(lane.activity.items()) if is_summarised else None,
    }


def _state(found: State, suspects: Collection[str]) -> dict[str, Any]:
    values = {name: value for name, value in found.state.items() if not is_blank(value)}
    return {
        "stream": found.stream,
        "title": f"{found.stream} at position {found.position:,}",
        "values": [[name, _cell(value)] for name, value in values.items() if not is_table(value)],
        "tables": [_table(name, rows, suspects) for name, rows in values.items() if is_table(rows)],
    }


def _table(name: str, rows: list[dict[str, Any]], suspects: Collection[str]) -> dict[str, Any]:
    """A row is known by its first value."""
    earlier = rows[:-MOST_ROWS]
    shown = [row for row in earlier if row and _cell(next(iter(row.values()))) in suspects]
    shown += rows[-MOST_ROWS:]
    columns = [*dict.fromkeys(key for row in shown for key in row if not is_blank(row[key]))]
    cells = [[_cell(row.get(key)) for key in columns] for row in shown]
    return {"name": name, "count": len(rows), "columns": columns, "rows": cells}


def _cell(value: Any) -> str:
    return "" if is_blank(value) else brief(value, _utc)


def _utc(time: int) -> str:
    return f"{in_utc(to_datetime(time))[:23].replace('T', ' ')} UTC"
