"""A dataset as a tree. Its leaves are pipelines, and its other nodes run in the trainer.

A step that is added to a tree moves down to the leaves if it can, so that workers do its work.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from runtime.data.pipeline import steps
from runtime.data.pipeline.documents import AsDocument
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.sources.base import Indexable, Streamed

PackMode = Literal["cut", "best_fit"]


@dataclass(frozen=True)
class Read:
    source: Indexable | Streamed
    split_size: int | None
    applied: tuple[steps.Step, ...]

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.source, self.applied, self.split_size)

    def then(self, step: steps.Step) -> "Read":
        is_shuffled = any(isinstance(earlier, steps.Shuffle) for earlier in self.applied)
        if is_shuffled and isinstance(step, steps.Shuffle):
            raise ValueError("this dataset is shuffled already, and a pipeline takes one shuffle")
        return replace(self, applied=(*self.applied, step))


@dataclass(frozen=True)
class Mix:
    children: tuple["Recipe", ...]
    weights: tuple[float, ...]
    seed: int


@dataclass(frozen=True)
class Ungroup:
    """Yields the items of its child's lists, which a filter or a flat_map after a mix makes."""

    child: "Recipe"


@dataclass(frozen=True)
class Pack:
    child: "Recipe"
    length: int
    mode: PackMode
    pad_id: int


@dataclass(frozen=True)
class MapRows:
    child: "Recipe"
    function: Callable[[Any], Any]


Recipe: TypeAlias = Read | Mix | Ungroup | Pack | MapRows


def with_step(recipe: Recipe, step: steps.Step) -> Recipe:
    if isinstance(recipe, Read):
        return recipe.then(step)
    if isinstance(step, steps.Map):
        return _mapped(recipe, step.function, 0)
    _check_not_packed(recipe, step.fingerprint().partition("(")[0])
    match step:
        case steps.Shuffle():
            return _in_leaves(recipe, lambda depth: step)
        case steps.Filter(function):
            return Ungroup(
                _in_leaves(recipe, functools.partial(steps.AfterMix, function, "filter"))
            )
        case steps.FlatMap(function):
            make = functools.partial(steps.AfterMix, function, "flat_map")
            return Ungroup(_in_leaves(recipe, make))
    raise TypeError(
        "batch and map_split work within the splits of one source, so they cannot follow a mix. "
        "Apply them to each source, or let the Loader make the batches."
    )


def packed(recipe: Recipe, length: int, mode: PackMode, eos_id: int | None, pad_id: int) -> Pack:
    _check_not_packed(recipe, "pack")
    prepare = AsDocument(eos_id, length if mode == "best_fit" else None)
    prepared = _in_leaves(recipe, functools.partial(steps.AfterMix, prepare, "map"))
    return Pack(prepared, length, mode, pad_id)


def nodes(recipe: Recipe) -> Iterator[Recipe]:
    """Parents before their children, and sources in their order."""
    yield recipe
    if not isinstance(recipe, Read):
        for child in recipe.children if isinstance(recipe, Mix) else [recipe.child]:
            yield from nodes(child)


def pipelines_of(recipe: Recipe) -> list[Pipeline]:
    return [node.pipeline for node in nodes(recipe) if isinstance(node, Read)]


def holders_above(recipe: Recipe) -> list[int]:
    """For each source, how many stages above it may hold part of an element."""
    if isinstance(recipe, Read):
        return [0]
    if isinstance(recipe, Mix):
        return [count for child in recipe.children for count in holders_above(child)]
    return [count + (not isinstance(recipe, MapRows)) for count in holders_above(recipe.child)]


def _in_full(number: int, pipeline: Pipeline) -> str:
    described = pipeline.fingerprint()
    return "; ".join(filter(None, [described["source"], described["steps"]]))


def describe(recipe: Recipe, name: Callable[[int, Pipeline], str] = _in_full) -> str:
    numbers = itertools.count()

    def text(node: Recipe) -> str:
        match node:
            case Read():
                return name(next(numbers), node.pipeline)
            case Mix(children, weights, seed):
                each = (f"{w!r} of [{text(c)}]" for c, w in zip(children, weights, strict=True))
                return f"mix({', '.join(each)}, seed={seed})"
            case Pack(child, length, mode, pad_id):
                return f"{text(child)} pack({length}, {mode}, pad_id={pad_id})"
        return f"{text(node.child)} {'map' if isinstance(node, MapRows) else 'ungroup'}"

    return text(recipe)


def _mapped(recipe: Recipe, function: Callable[[Any], Any], depth: int) -> Recipe:
    match recipe:
        case Read():
            return recipe.then(steps.AfterMix(function, "map", depth))
        case Mix():
            return replace(
                recipe, children=tuple(_mapped(c, function, depth) for c in recipe.children)
            )
        case Ungroup():
            return Ungroup(_mapped(recipe.child, function, depth + 1))
    return MapRows(recipe, function)


def _in_leaves(recipe: Recipe, make: Callable[[int], steps.Step], depth: int = 0) -> Recipe:
    """`make` is told in how many lists a leaf's values are by then."""
    if isinstance(recipe, Mix):
        return replace(recipe, children=tuple(_in_leaves(c, make, depth) for c in recipe.children))
    if isinstance(recipe, Ungroup):
        return Ungroup(_in_leaves(recipe.child, make, depth + 1))
    assert isinstance(recipe, Read)
    return recipe.then(make(depth))


def _check_not_packed(recipe: Recipe, step: str) -> None:
    if any(isinstance(node, Pack) for node in nodes(recipe)):
        raise TypeError(f"only a map or a mix can follow pack. Put this {step} before it.")
