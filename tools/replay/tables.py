"""Plain data as columns for a terminal."""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from runtime.replay.text.words import brief, counted, escaped, is_blank

_GAP = "  "


class Prose(str):
    """Text of our own making, which a table shows without quotes."""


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
    body = [["-" if is_blank(r.get(name)) else cell(r[name]) for name in names] for r in rows]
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
    shown = {name: cell(value) for name, value in values.items() if not is_blank(value)}
    width = max(map(len, shown), default=0)
    for cells in shown.items():
        yield indent + row(cells, [width])


def cell(value: Any) -> str:
    return escaped(value) if isinstance(value, Prose) else brief(value)


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return counted(count, "byte")
