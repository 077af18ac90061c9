"""The public way to describe a pipeline."""

import builtins
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

from runtime.data.collate import transposes
from runtime.data.errors import whole_number
from runtime.data.files.finding import Patterns, StorageOptions, find_files
from runtime.data.lanes import recipe
from runtime.data.lanes.plan import LanePlan, known_length, needs_lanes
from runtime.data.pipeline import steps
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.in_process import read_epoch
from runtime.data.pipeline.parts import MOST_OPEN
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.sources.base import Indexable, Streamed
from runtime.data.sources.fetching import fetches_groups
from runtime.data.sources.huggingface import huggingface_source
from runtime.data.sources.items import Items
from runtime.data.sources.lines import JsonLines, TextLines
from runtime.data.sources.npy import NpyRows
from runtime.data.sources.parquet import ParquetRows
from runtime.data.sources.shards import Shards
from runtime.data.sources.tar import TarSamples

F = TypeVar("F", bound=Callable[..., Any])

SPLIT_BYTES = 1 << 20
INTERLEAVE, MAX_INTERLEAVE = 8, 64
MAX_ROW_LENGTH = 1 << 24

_TABLES = (
    ("pandas", "DataFrame", 'frame.to_dict("records"), or frame.to_numpy()'),
    ("pyarrow", "Table", "table.to_pylist(), or use Dataset.parquet"),
    ("pyarrow", "RecordBatch", "batch.to_pylist()"),
)


class Dataset:
    """A source of records and the steps applied to them. Each step returns a new dataset.

    A dataset is cut into splits, and any worker may compute any split, more than once. So its
    functions must depend only on their arguments and on generators of `random`, NumPy and torch.
    The global ones, and those that the source and the functions hold, are seeded for each split.

    Indexable sources take `split_size`, in records, and text sources `split_bytes`. `files` is
    a path, a glob, an fsspec URL, or a list of them. `storage_options` go to the URL's filesystem,
    and are never stored.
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
        split_size = None if split_size is None else whole_number("split_size", split_size, 1)
        self._recipe: recipe.Recipe = recipe.Read(source, split_size, applied)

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
        if way := _way_to_rows(items):
            raise TypeError(f"indexing a {type(items).__name__} gives its columns. Pass {way}.")
        whole_number("the number of records", len(items), 0)
        return Dataset(Items(items), split_size)

    @staticmethod
    def npy(
        files: Patterns, *, split_size: int | None = None, storage_options: StorageOptions = None
    ) -> "Dataset":
        """The rows of `.npy` files."""
        return Dataset(NpyRows(find_files(files, storage_options)), split_size)

    @staticmethod
    def text_lines(
        files: Patterns,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        split_bytes: int = SPLIT_BYTES,
        storage_options: StorageOptions = None,
    ) -> "Dataset":
        """Each line of text files, compressed or not, without its ending. Blank lines are kept."""
        split_bytes = whole_number("split_bytes", split_bytes, 1, 2**31)
        return Dataset(TextLines(find_files(files, storage_options), split_bytes, encoding, errors))

    @staticmethod
    def json_lines(
        files: Patterns,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        split_bytes: int = SPLIT_BYTES,
        storage_options: StorageOptions = None,
    ) -> "Dataset":
        """The JSON value on each line of files, compressed or not. Blank lines are skipped."""
        split_bytes = whole_number("split_bytes", split_bytes, 1, 2**31)
        return Dataset(JsonLines(find_files(files, storage_options), split_bytes, encoding, errors))

    @staticmethod
    def parquet(
        files: Patterns,
        *,
        columns: Sequence[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> "Dataset":
        """A dict for each row of Parquet files, with `columns` or else with all."""
        names = None if columns is None or isinstance(columns, str) else list(columns)
        is_listed = names and {*map(type, names)} == {str} and len(set(names)) == len(names)
        if columns is not None and (not is_listed or isinstance(columns, set | frozenset)):
            raise TypeError(
                f'columns must be a list of different names, as in ["text"]: {columns!r}'
            )
        return Dataset(ParquetRows(find_files(files, storage_options), names))

    @staticmethod
    def tar(files: Patterns, *, storage_options: StorageOptions = None) -> "Dataset":
        """WebDataset's samples: a dict with `__key__`, and the bytes under each extension."""
        return Dataset(TarSamples(find_files(files, storage_options)))

    @staticmethod
    def from_huggingface(dataset: Any) -> "Dataset":
        """The rows of a `datasets.Dataset`, or of a streaming one, which is split by its shards."""
        return Dataset(huggingface_source(dataset))

    @staticmethod
    def from_shards(
        shards: Iterable[Any],
        read: Callable[[Any], Iterable[Any]],
        *,
        sizes: Iterable[int] | None = None,
    ) -> "Dataset":
        """What `read(shard)` yields for each shard. A shard is one split.

        `sizes`, in any unit, let shuffles and ranks weigh the shards. Paths, lists and arrays
        have their own.
        """
        if isinstance(shards, str | bytes | set | frozenset):
            raise TypeError(
                f"shards must be a list in a fixed order, not a {type(shards).__name__}"
            )
        listed = list(shards)
        weights = None if sizes is None else [whole_number("a size", s, 0, 2**50) for s in sizes]
        if weights is not None and len(weights) != len(listed):
            raise ValueError(f"there are {len(weights):,} sizes for {len(listed):,} shards")
        return Dataset(Shards(listed, _function("from_shards", read), weights))

    @staticmethod
    def mix(
        datasets: Iterable["Dataset"], weights: Iterable[float] | None = None, *, seed: int = 0
    ) -> "Dataset":
        """Elements from each dataset in proportion to its weight, or else in equal numbers.

        Under `repeat=True` each goes through its own epochs. Otherwise an epoch ends when the
        first of them does. One of weight 0 keeps its place and is not read.
        """
        listed = [] if isinstance(datasets, Dataset) else list(datasets)
        if not listed or not all(isinstance(each, Dataset) for each in listed):
            raise TypeError("mix takes a list of Datasets, as in Dataset.mix([web, code])")
        shares = [1.0] * len(listed) if weights is None else list(weights)
        if len(shares) != len(listed):
            raise ValueError(f"there are {len(shares)} weights for {len(listed)} datasets")
        are_numbers = all(isinstance(each, numbers.Real) and each >= 0 for each in shares)
        if not (are_numbers and 0 < sum(shares) < math.inf):
            raise ValueError(f"weights must be numbers from 0 up, and not all 0: {shares!r}")
        children = tuple(each._recipe for each in listed)
        return Dataset._of(recipe.Mix(children, tuple(map(float, shares)), _seed(seed)))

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
        self,
        size: int,
        *,
        drop_last: bool = False,
        lists: Literal["keep", "transpose"] = "keep",
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> "Dataset":
        """Collate elements on the workers, within each split. A `Loader` batches across them."""
        if collate_fn is not None and transposes(lists):
            raise ValueError("a collate_fn takes the place of lists=")
        function = None if collate_fn is None else _function("collate_fn", collate_fn)
        size = whole_number("size", size, 1)
        return self._then(steps.Batch(size, drop_last, transposes(lists), function))

    def shuffle(
        self,
        *,
        seed: int,
        interleave: int | None = None,
        buffer_size: int = 10_000,
        by_size: bool = False,
    ) -> "Dataset":
        """Give each epoch an order of its own, from `seed`, which also seeds augmentation.

        An indexable source with only maps and filters before this gets a global permutation.
        Otherwise the splits are shuffled, each is shuffled through a buffer of `buffer_size`
        elements, and a reader draws from `interleave` of them at a time: 8 by default, in turn.

        With `by_size` it draws from as many as fit in memory, each in proportion to its size.
        Parquet, tar, streaming Hugging Face datasets, mixes and packed rows always do.
        """
        is_chosen, most = interleave is not None, MOST_OPEN if by_size else MAX_INTERLEAVE
        width = (
            INTERLEAVE if interleave is None else whole_number("interleave", interleave, 1, most)
        )
        buffer_size = whole_number("buffer_size", buffer_size, 1)
        return self._then(steps.Shuffle(_seed(seed), width, buffer_size, bool(by_size), is_chosen))

    def pack(
        self,
        length: int,
        *,
        eos_id: int | None = None,
        pad_id: int = 0,
        mode: Literal["cut", "best_fit"] = "cut",
    ) -> "Dataset":
        """Rows of `length` tokens, from dicts of sequences or from bare ones (`input_ids`).

        A row also has `segment_ids`, which count its documents from 1 and are 0 on padding, and
        `positions`, which start from 0 in each. `eos_id` is added to each document. "cut" joins
        documents and cuts them where a row ends. "best_fit" cuts none, and pads.
        """
        if mode not in ("cut", "best_fit"):
            raise ValueError(f"mode must be 'cut' or 'best_fit', not {mode!r}")
        length = whole_number("length", length, 1, MAX_ROW_LENGTH)
        eos_id = None if eos_id is None else whole_number("eos_id", eos_id, -(2**62))
        pad_id = whole_number("pad_id", pad_id, -(2**62))
        return Dataset._of(recipe.packed(self._recipe, length, mode, eos_id, pad_id))

    # Looking at it

    def iterate(self, *, epoch: int = 0) -> Iterator[Any]:
        """Compute an epoch in this process, in the order that a `Loader` of one rank gives."""
        epoch = whole_number("epoch", epoch, 0)
        if needs_lanes(self._recipe):
            return LanePlan(self._recipe).read_epoch(epoch)
        return read_epoch(self._pipeline, epoch)

    def locate(self, index: int) -> str:
        """Say which record a source index stands for, such as a file and line."""
        return self._bundle.locate(whole_number("index", index, 0, 2**63))

    def source_of(self, index: int) -> tuple[int, int]:
        """The number of an index's source in a mix, and that source's own index of the record."""
        return self._bundle.source_of(whole_number("index", index, 0, 2**63))

    def __iter__(self) -> Iterator[Any]:
        return self.iterate()

    def __len__(self) -> int:
        if (length := known_length(self._recipe)) is None:
            raise TypeError(f"the length of {self!r} is not known until it has been read")
        return length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Dataset({recipe.describe(self._recipe)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A journaled function may hold a dataset of release 0.1.0, which had no recipe.
        self._recipe = state.get("_recipe") or recipe.Read(
            state["_pipeline"].source, state["_split_size"], state["_steps"]
        )

    @property
    def _pipeline(self) -> Pipeline:
        assert isinstance(self._recipe, recipe.Read)
        return self._recipe.pipeline

    @property
    def _bundle(self) -> Bundle:
        return Bundle(recipe.pipelines_of(self._recipe))

    @staticmethod
    def _of(made: recipe.Recipe) -> "Dataset":
        dataset = Dataset.__new__(Dataset)
        dataset._recipe = made
        return dataset

    def _then(self, step: steps.Step) -> "Dataset":
        return Dataset._of(recipe.with_step(self._recipe, step))


def _seed(seed: int) -> int:
    return whole_number("seed", seed, -(2**63), 2**64 - 1)


def _is_only_iterable(items: Any) -> bool:
    """Such a dataset inherits a `__getitem__` that does nothing but raise."""
    torch = sys.modules.get("torch.utils.data")
    if torch is None or not isinstance(items, torch.IterableDataset):
        return False
    return not hasattr(items, "__len__") or type(items).__getitem__ is torch.Dataset.__getitem__


def _way_to_rows(items: Any) -> str:
    """For a table whose length counts rows, and whose index picks a column."""
    for module, kind, way in _TABLES:
        indexing = getattr(getattr(sys.modules.get(module), kind, None), "__getitem__", None)
        if indexing is not None and getattr(type(items), "__getitem__", None) is indexing:
            return way
    return ""


def _function(step: str, function: F) -> F:
    if not callable(function):
        raise TypeError(f"{step} takes a function, not a {type(function).__name__}")
    return function
