"""The public way to describe a pipeline."""

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from runtime.data.collate import transposes
from runtime.data.errors import whole_number
from runtime.data.pipeline import steps
from runtime.data.pipeline.fetching import fetches_groups
from runtime.data.pipeline.files import Patterns, find_files
from runtime.data.pipeline.in_process import read_epoch
from runtime.data.pipeline.lines import JsonLines, TextLines
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.sources import SPLIT_SHIFT, Indexable, Items, NpyRows, Shards, Streamed

F = TypeVar("F", bound=Callable[..., Any])

SPLIT_BYTES = 1 << 20
MAX_INTERLEAVE = 64


class Dataset:
    """A source of records and the steps applied to them. Each step returns a new dataset.

    A dataset is cut into splits, and any worker may compute any split, more than once. So its
    functions must depend only on their arguments and on generators of `random`, NumPy and torch.
    The global ones, and those that the source and the functions hold, are seeded for each split.

    Indexable sources take `split_size`, in records, and text sources `split_bytes`.
    """

    def __init__(
        self,
        source: Indexable | Streamed,
        split_size: int | None = None,
        applied: tuple[steps.Step, ...] = (),
    ) -> None:
        """Private. Start from a source, such as `Dataset.range` or `Dataset.from_indexable`."""
        if not isinstance(source, Indexable | Streamed):
            raise TypeError("start from a source, such as Dataset.from_indexable(items)")
        self._split_size = None if split_size is None else whole_number("split_size", split_size, 1)
        self._steps = applied
        self._pipeline = Pipeline(source, applied, self._split_size)

    # Sources

    @staticmethod
    def range(*bounds: int, split_size: int | None = None) -> "Dataset":
        """The numbers of Python's `range`, with the same arguments."""
        return Dataset.from_indexable(builtins.range(*bounds), split_size=split_size)

    @staticmethod
    def from_indexable(items: Any, *, split_size: int | None = None) -> "Dataset":
        """`items[0]` to `items[len(items) - 1]`: a list, an array, or a PyTorch dataset."""
        if _is_only_iterable(items):
            raise TypeError(
                f"a {type(items).__name__} is an IterableDataset, which cannot be indexed. Use "
                "Dataset.from_shards([dataset], iter), or list its parts as the shards, so that "
                "several workers can read them."
            )
        if not (
            hasattr(items, "__len__") and (hasattr(items, "__getitem__") or fetches_groups(items))
        ):
            raise TypeError(
                f"a {type(items).__name__} has no __len__ and __getitem__. "
                "For data that can only be iterated, use Dataset.from_shards."
            )
        if isinstance(items, str | bytes) or (isinstance(items, Mapping) and 0 not in items):
            raise TypeError(f"a {type(items).__name__} is not a sequence of records")
        whole_number("the number of records", len(items), 0)
        return Dataset(Items(items), split_size)

    @staticmethod
    def npy(files: Patterns, *, split_size: int | None = None) -> "Dataset":
        """The rows of `.npy` files, given by path, by glob, or as a list of either."""
        return Dataset(NpyRows(find_files(files)), split_size)

    @staticmethod
    def text_lines(
        files: Patterns,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        split_bytes: int = SPLIT_BYTES,
    ) -> "Dataset":
        """Each line of text files, compressed or not, without its ending. Blank lines are kept."""
        split_bytes = whole_number("split_bytes", split_bytes, 1, 2**31)
        return Dataset(TextLines(find_files(files), split_bytes, encoding, errors))

    @staticmethod
    def json_lines(
        files: Patterns,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        split_bytes: int = SPLIT_BYTES,
    ) -> "Dataset":
        """The JSON value on each line of files, compressed or not. Blank lines are skipped."""
        split_bytes = whole_number("split_bytes", split_bytes, 1, 2**31)
        return Dataset(JsonLines(find_files(files), split_bytes, encoding, errors))

    @staticmethod
    def from_shards(shards: Iterable[Any], read: Callable[[Any], Iterable[Any]]) -> "Dataset":
        """What `read(shard)` yields for each shard. A shard is one split."""
        if isinstance(shards, str | bytes | set | frozenset):
            raise TypeError(
                f"shards must be a list in a fixed order, not a {type(shards).__name__}"
            )
        return Dataset(Shards(list(shards), _function("from_shards", read)))

    # Steps

    def map(self, function: Callable[[Any], Any]) -> "Dataset":
        return self._then(steps.Map(_function("map", function)))

    def filter(self, predicate: Callable[[Any], object]) -> "Dataset":
        return self._then(steps.Filter(_function("filter", predicate)))

    def flat_map(self, function: Callable[[Any], Iterable[Any]]) -> "Dataset":
        return self._then(steps.FlatMap(_function("flat_map", function)))

    def map_split(self, function: Callable[[Iterator[Any]], Iterable[Any]]) -> "Dataset":
        """Apply a function to the iterator of each whole split, to pack sequences for instance."""
        return self._then(steps.MapSplit(_function("map_split", function)))

    def batch(
        self, size: int, *, drop_last: bool = False, lists: Literal["keep", "transpose"] = "keep"
    ) -> "Dataset":
        """Collate elements on the workers, within each split. A `Loader` batches across them."""
        return self._then(steps.Batch(whole_number("size", size, 1), drop_last, transposes(lists)))

    def shuffle(self, *, seed: int, interleave: int = 8, buffer_size: int = 10_000) -> "Dataset":
        """Give each epoch an order of its own, from `seed`, which also seeds augmentation.

        An indexable source with only maps and filters before this gets a global permutation.
        Otherwise the splits are shuffled, each is shuffled through a buffer of `buffer_size`
        elements, and a reader draws from `interleave` of them at a time.
        """
        if any(isinstance(step, steps.Shuffle) for step in self._steps):
            raise ValueError("this dataset is shuffled already, and a pipeline takes one shuffle")
        return self._then(
            steps.Shuffle(
                whole_number("seed", seed, -(2**63), 2**64 - 1),
                whole_number("interleave", interleave, 1, MAX_INTERLEAVE),
                whole_number("buffer_size", buffer_size, 1),
            )
        )

    # Looking at it

    def iterate(self, *, epoch: int = 0) -> Iterator[Any]:
        """Compute an epoch in this process, in the order that a `Loader` of one rank gives."""
        return read_epoch(self._pipeline, whole_number("epoch", epoch, 0))

    def locate(self, index: int) -> str:
        """Say which record a source index stands for, such as a file and line."""
        source = self._pipeline.source
        end = source.length if isinstance(source, Indexable) else source.splits << SPLIT_SHIFT
        return source.locate(whole_number("index", index, 0, end - 1))

    def __iter__(self) -> Iterator[Any]:
        return self.iterate()

    def __len__(self) -> int:
        if self._pipeline.layout.length is None:
            raise TypeError(f"the length of {self!r} is not known until it has been read")
        return self._pipeline.layout.length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        described = self._pipeline.fingerprint()
        return f"Dataset({'; '.join(filter(None, [described['source'], described['steps']]))})"

    def _then(self, step: steps.Step) -> "Dataset":
        return Dataset(self._pipeline.source, self._split_size, (*self._steps, step))


def _is_only_iterable(items: Any) -> bool:
    """Such a dataset inherits a `__getitem__` that does nothing but raise."""
    torch = sys.modules.get("torch.utils.data")
    if torch is None or not isinstance(items, torch.IterableDataset):
        return False
    return not hasattr(items, "__len__") or type(items).__getitem__ is torch.Dataset.__getitem__


def _function(step: str, function: F) -> F:
    if not callable(function):
        raise TypeError(f"{step} takes a function, not a {type(function).__name__}")
    return function
