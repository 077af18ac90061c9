"""Values as words. What users named stays text: nothing in it can steer a terminal."""

import difflib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from runtime.replay.text.plain import BytesSummary, TensorSummary, Time
from runtime.replay.text.times import local

SHOWN_ITEMS = 8
SHOWN_CHARACTERS = 200

_BARE = re.compile(r"[\w/:.@+-]+")


def escaped(text: str) -> str:
    """Control characters, line breaks and direction marks, spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@functools.lru_cache(maxsize=256)  # A log names the same few things over and over.
def in_quotes(text: str) -> str:
    shown = escaped(text[:SHOWN_CHARACTERS].replace("\\", "\\\\").replace('"', '\\"'))
    return f'"{shown}"{_cut_mark(text)}'


def first_line(message: str) -> str:
    """The first line of an error message, to end a sentence with."""
    line = message.strip().partition("\n")[0]
    most = 3 * SHOWN_CHARACTERS
    return escaped(line[:most]).rstrip(".:") + ("..." if len(line) > most else "")


def brief(value: Any, show_time: Callable[[int], str] = local) -> str:
    """A value on one line, with long strings and lists cut short."""
    match value:
        case bool():
            return "true" if value else "false"
        case str():
            shown = value[:SHOWN_CHARACTERS]
            return shown + _cut_mark(value) if _BARE.fullmatch(shown) else in_quotes(value)
        case Time():
            return show_time(value)
        case BytesSummary() | TensorSummary():
            return f"<{value}>"
        case dict():
            return f"{{{fields(value, 2 * SHOWN_ITEMS, show_time)}}}"
        case list():
            items = (brief(item, show_time) for item in value)
            return f"[{', '.join(_first(items, SHOWN_ITEMS, len(value)))}]"
    return str(value)


def fields(
    values: Mapping[str, Any], most: int | None = None, show_time: Callable[[int], str] = local
) -> str:
    names = [name for name, value in values.items() if not is_blank(value)]
    pairs = (f"{brief(name)}={brief(values[name], show_time)}" for name in names)
    return " ".join(_first(pairs, most or len(names), len(names)))


def is_blank(value: Any) -> bool:
    return value is None or value in ("", [], {})


def counted(number: int, noun: str) -> str:
    return f"{number:,} {_plural(noun, number)}"


def numbered(noun: str, ranges: Iterable[range]) -> str:
    """Such as `batch 3`, or `batches 0 to 31 and 20 to 25`. Ranges that touch become one."""
    joined: list[range] = []
    for part in filter(None, ranges):
        if joined and joined[-1].stop == part.start:
            part = range(joined.pop().start, part.stop)
        joined.append(part)
    parts = [f"{r[0]} to {r[-1]}" if r[0] < r[-1] else str(r[0]) for r in joined]
    noun = _plural(noun, sum(part.stop - part.start for part in joined))
    return f"{noun} {listed(parts)}" if parts else f"no {noun}"


def _plural(noun: str, count: int) -> str:
    return noun + ("" if count == 1 else "es" if noun.endswith(("ch", "sh", "ss")) else "s")


def listed(items: Iterable[str], most: int = SHOWN_ITEMS) -> str:
    """Such as `a, b and c`, or `a, b and 5 more`."""
    names = list(items)
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "none"


def named(noun: str, names: Sequence[str]) -> str:
    """Such as `task a`, or `tasks a and b`."""
    return f"{noun}{'' if len(names) == 1 else 's'} {listed(names)}" if names else f"no {noun}s"


def duration(micros: float) -> str:
    seconds = micros / 1e6
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, after a space. Or nothing."""
    names = sorted(set(known))
    part = wanted.partition(":")[2].lower() or wanted.lower()
    near = difflib.get_close_matches(wanted[:SHOWN_CHARACTERS], names, n=3, cutoff=0.75)
    near += [name for name in names if part in name.lower() and name not in near][:3]
    if near:
        return f" Did you mean {' or '.join(map(brief, near))}?"
    return f" It has {listed(map(brief, names))}." if names else ""


def _cut_mark(text: str) -> str:
    return f"...({len(text):,} characters)" if len(text) > SHOWN_CHARACTERS else ""


def _first(items: Iterable[str], most: int, count: int) -> list[str]:
    shown = list(itertools.islice(items, most))
    return shown if count <= most else [*shown, f"...({count - most:,} more)"]
