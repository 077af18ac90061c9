"""Memory that maps a file, sent to data workers as that file's name.

The kernel is asked what an address maps, so it does not matter which library mapped it.
"""

import bisect
import ctypes
import functools
import mmap
import os
import re
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runtime.data.files.local import File

# Linux's value. Without it, a private map that is larger than memory is refused.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_REGION = re.compile(r"^(\w+)-(\w+) .(.).(.) (\w+) \S+ \d+ +(/.*)$", re.MULTILINE)
_COPIED_PAGES = re.compile(r"^(?:Anonymous|Swap): +[1-9]", re.MULTILINE)


class Region(NamedTuple):
    start: int
    end: int
    offset: int  # In the file.
    path: str
    is_writable: bool
    is_private: bool


class MemoryMap:
    """This process's regions that map files, as they were when it was first asked."""

    def find(self, address: int) -> Region | None:
        """None unless a file holds what is at that address."""
        place = bisect.bisect_right(self._regions, address, key=lambda region: region.start)
        if not place or address >= (region := self._regions[place - 1]).end:
            return None
        is_changed = region.is_private and region.path in self._changed_privately
        return region if os.path.isfile(region.path) and not is_changed else None

    @functools.cached_property
    def _regions(self) -> list[Region]:
        return [
            Region(int(start, 16), int(end, 16), int(offset, 16), path, write == "w", share == "p")
            for start, end, write, share, offset, path in _REGION.findall(_about_self("maps"))
        ]

    @functools.cached_property
    def _changed_privately(self) -> set[str]:
        entries = re.split(r"\n(?=\w+-\w+ )", _about_self("smaps"))
        heads = (_REGION.match(entry) for entry in entries if _COPIED_PAGES.search(entry))
        return {head[6] for head in heads if head}


def _about_self(name: str) -> str:
    path = Path("/proc/self", name)
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def address_of(value: Any) -> int:
    array = value if isinstance(value, np.ndarray) else np.frombuffer(value, np.uint8)
    return int(array.__array_interface__["data"][0])


def storage_bytes(storage: Any) -> Any:
    """A torch storage's memory, as an array that is valid while the storage lives."""
    memory = (ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr())
    return np.frombuffer(memory, np.uint8)


@dataclass(frozen=True)
class WholeFile:
    """Arrives as a map of the file, which all views of that file share."""

    file: File
    is_writable: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return map_file, (self.file, self.is_writable)


# Journaled pipelines call the rest by name.


def map_file(
    file: File, is_writable: bool, offset: int = 0, length: int = 0, place: int = 0
) -> mmap.mmap:
    """What a worker writes stays in that worker."""
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if is_writable else 0)
    flags = mmap.MAP_PRIVATE | _MAP_NORESERVE if is_writable else mmap.MAP_SHARED
    with open(file.path, "rb") as stream:
        mapped = mmap.mmap(stream.fileno(), length, flags, protection, offset=offset)
    mapped.seek(place)
    return mapped


def map_bytes(data: bytes, place: int) -> mmap.mmap:
    mapped = mmap.mmap(-1, len(data))
    mapped[:] = data
    mapped.seek(place)
    return mapped


def view_array(kind: type[Any], layout: tuple[Any, ...], mapped: mmap.mmap, path: str) -> Any:
    shape, dtype, offset, strides = layout
    array = np.ndarray(shape, dtype, mapped, offset, strides).view(kind)
    if kind is np.memmap:
        mode = "c" if array.flags.writeable else "r"
        vars(array).update(_mmap=mapped, filename=path, offset=offset, mode=mode)
    return array


def view_memory(data: Any, code: str, shape: tuple[int, ...]) -> memoryview:
    return memoryview(data).cast(code, shape)  # type: ignore[call-overload, no-any-return]


def view_tensor(data: Any, dtype: Any, layout: tuple[Any, ...], requires_grad: bool) -> Any:
    torch = import_module("torch")
    with warnings.catch_warnings(action="ignore"):  # That it is read-only, as the original was.
        storage = torch.from_numpy(data).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(storage, *layout).requires_grad_(requires_grad)
