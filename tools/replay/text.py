"""Plain data as text for a terminal. What users named stays text: nothing in it is obeyed."""

import itertools
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from .plain import Blob, Tensor

SHOWN_ITEMS = 8
SHOWN_CHARACTERS = 200

_GAP = "  "
_BARE = re.compile(r"[\w/:.@+-]+")


def escaped(text: str) -> str:
    """Control characters, line breaks and direction marks, spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def brief(value: Any) -> str:
    """One line, with long strings and lists cut short."""
    match value:
        case bool():
            return "true" if value else "false"
        case str():
            return _string(value)
        case Blob():
            return f"<{value['bytes']:,} bytes>"
        case Tensor():
            rest = fields({name: each for name, each in value.items() if name != "tensor"})
            return f"<{value['tensor']}{rest and ' '}{rest.removeprefix('values=')}>"
        case dict():
            return f"{{{fields(value, most=2 * SHOWN_ITEMS)}}}"
        case list():
            return f"[{', '.join(_first(map(brief, value), SHOWN_ITEMS, len(value)))}]"
    return str(value)


def fields(values: Mapping[str, Any], most: int | None = None) -> str:
    names = [name for name, value in values.items() if not is_blank(value)]
    pairs = (f"{_string(name)}={brief(values[name])}" for name in names)
    return " ".join(_first(pairs, most or len(names), len(names)))


def is_blank(value: Any) -> bool:
    return value is None or value in ("", [], {})


def row(cells: Sequence[str], widths: Sequence[int]) -> str:
    """The last cell needs no width, since nothing follows it."""
    padded = (c + " " * (width - cell_len(c)) for c, width in zip(cells[:-1], widths, strict=True))
    return _GAP.join([*padded, cells[-1]]).rstrip()


def table(rows: Sequence[Mapping[str, Any]], indent: str = "") -> Iterator[str]:
    """Columns that are blank throughout are left out.

    On a terminal too narrow for the table, each row becomes a block of lines instead.
    """
    every_name = dict.fromkeys(name for values in rows for name in values)
    names = [name for name in every_name if not all(is_blank(r.get(name)) for r in rows)]
    if not names:
        return
    body = [["-" if is_blank(r.get(name)) else brief(r[name]) for name in names] for r in rows]
    widths = [max(map(cell_len, column)) for column in zip(names, *body, strict=True)]
    needed = len(indent) + sum(widths) + len(_GAP) * (len(names) - 1)
    if sys.stdout.isatty() and needed > shutil.get_terminal_size().columns:
        for number, values in enumerate(rows):
            yield from [""] if number else []
            yield from block(values, indent)
    else:
        for cells in [[name.upper() for name in names], *body]:
            yield indent + row(cells, widths[:-1])


def block(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    shown = {name: brief(value) for name, value in values.items() if not is_blank(value)}
    width = max(map(len, shown), default=0)
    for cells in shown.items():
        yield indent + row(cells, [width])


def _string(text: str) -> str:
    shown = text[:SHOWN_CHARACTERS]
    if not _BARE.fullmatch(shown):
        shown = '"' + escaped(shown.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    return shown if len(text) <= SHOWN_CHARACTERS else f"{shown}...({len(text):,} characters)"


def _first(items: Iterable[str], most: int, count: int) -> list[str]:
    shown = list(itertools.islice(items, most))
    return shown if count <= most else [*shown, f"...({count - most:,} more)"]
