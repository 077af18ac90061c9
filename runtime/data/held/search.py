"""Finding the objects that a pipeline's source and functions hold.

Each gets a name from the way to it, which is the same in the trainer and on a data worker.
"""

import functools
import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from runtime.data.copies import attributes_of
from runtime.data.held.own_code import is_own_module

Named = tuple[str, Any]

# A container is taken for plain data, and left, after this many items in a row with no find.
_PLAIN_ITEMS = 256
_MAX_DEPTH = 48
_LEAVES = (str, bytes, int, float, type(None), range, np.ndarray, np.generic, logging.Logger)


def find_held(roots: Iterable[Named], is_wanted: Callable[[Any], bool]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    seen: dict[int, Any] = {}  # It holds them, so that no id is used again.

    def visit(name: str, value: Any, depth: int) -> None:
        if issubclass(type(value), _LEAVES) or id(value) in seen or depth > _MAX_DEPTH:
            return
        seen[id(value)] = value
        if is_wanted(value):
            found[name] = value
            return
        for step, part in _parts(value):
            visit(name + step, part, depth + 1)
        plain = 0
        for step, item in _items(value):
            before = len(found)
            visit(name + step, item, depth + 1)
            if (plain := 0 if len(found) > before else plain + 1) >= _PLAIN_ITEMS:
                break

    for name, root in roots:
        visit(name, root, 0)
    return found


def _items(value: Any) -> Iterator[Named]:
    kind = type(value)
    if issubclass(kind, dict):
        for place, (key, item) in enumerate(dict.items(value)):
            yield f"[{key if type(key) is str else place!r}]", item
    for base in (list, tuple, deque):
        if issubclass(kind, base):
            yield from ((f"[{place}]", item) for place, item in enumerate(base.__iter__(value)))


def _parts(value: Any) -> Iterator[Named]:
    kind = type(value)
    if kind in (dict, list, tuple) or issubclass(kind, ModuleType):
        return
    if kind is FunctionType:
        yield from _used_by(value)
    elif kind in (MethodType, BuiltinMethodType):
        yield from [("", value.__self__), ("", getattr(value, "__func__", None))]
    elif kind in (staticmethod, classmethod, property):
        yield "", value.fget if kind is property else value.__func__
    elif issubclass(kind, functools.partial):
        yield from [("", value.func), (".args", value.args), (".keywords", value.keywords)]
    elif issubclass(kind, type):
        for base in value.__mro__:
            if is_own_module(base.__module__):
                yield from _by_name(dict(vars(base)))
    else:
        yield from _by_name(attributes_of(value))
        yield ".__class__", kind


def _by_name(attributes: dict[str, Any]) -> list[Named]:
    return [(f".{name}", attributes[name]) for name in sorted(attributes, key=str)]


def _used_by(function: FunctionType) -> Iterator[Named]:
    """Its closure, its defaults, and the globals that it names if it is the user's own."""
    code, used = function.__code__, dict(vars(function))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            used[name] = cell.cell_contents
        except ValueError:  # It has not been assigned yet.
            continue
    used.update(__defaults__=function.__defaults__, __kwdefaults__=function.__kwdefaults__)
    names = _names_in(code)
    if is_own_module(function.__module__):
        used.update({name: function.__globals__[name] for name in names & {*function.__globals__}})
    yield from _through_modules(used, names, ())


def _through_modules(
    used: dict[str, Any], names: set[str], above: tuple[ModuleType, ...]
) -> Iterator[Named]:
    for step, value in _by_name(used):
        if type(value) is not ModuleType:
            yield step, value
        elif is_own_module(value.__name__) and value not in above:
            inside = {name: vars(value)[name] for name in names & vars(value).keys()}
            for rest, part in _through_modules(inside, names, (*above, value)):
                yield step + rest, part


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if type(constant) is CodeType)
    return {*code.co_names, *itertools.chain.from_iterable(inner)}
