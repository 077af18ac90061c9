"""Pickling what datasets hold, so that it works on a data worker as it would after a fork.

The same objects always give the same bytes, since a pipeline's id is a hash of them.
"""

import functools
import io
import marshal
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from runtime.data.collate import tensor_type
from runtime.data.credentials import holds_environment_secret, storage_clients
from runtime.data.encoding import handles, mapped
from runtime.data.errors import DataError
from runtime.data.files.local import File
from runtime.data.files.remote import Store
from runtime.data.held.generators import global_generators
from runtime.data.held.open_files import reopen
from runtime.data.held.own_code import MAIN_ALIAS
from runtime.data.held.search import find_held
from runtime.data.pipeline.pipeline import Pipeline

MAX_PICKLE_BYTES = 200 << 20
# Later versions of marshal mark the objects that something else happens to refer to.
_MARSHAL_VERSION = 2
_OPEN_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedRandom, io.BufferedWriter, io.FileIO)
_ARRAYS = (np.ndarray, np.memmap, np.recarray)
_CACHED_FUNCTION = type(functools.cache(len))
_OPEN_IT_THERE = "Open files, locks and connections inside the function that uses them."


class _TooLargeError(Exception):
    pass


class _BoundedBuffer(bytearray):
    def write(self, data: bytes) -> None:
        if len(self) + memoryview(data).nbytes > MAX_PICKLE_BYTES:
            raise _TooLargeError
        self.extend(pickle.PickleBuffer(data).raw())


class Pickled(NamedTuple):
    data: bytes
    files: list[File]  # Those that it opens.
    may_hold_credentials: bool
    names_torch: bool


def dump(pipelines: Sequence[Pipeline], *, same_host: bool) -> Pickled:
    """While it fits, the pickle carries the content of maps and text files that a worker might not
    find as they are now: on another host, or where the trainer can write to them.
    """
    for may_carry in (True, False):
        pickler = _Pickler(pickled := _BoundedBuffer(), may_carry=may_carry, same_host=same_host)
        try:
            with _spawned_main_by_value():
                pickler.dump(pipelines[0] if len(pipelines) == 1 else list(pipelines))
            is_secret = pickler.has_met_client or holds_environment_secret(pickled)
            return Pickled(
                bytes(pickled), list(pickler.files.values()), is_secret, pickler.has_met_torch
            )
        except _TooLargeError:
            if not pickler.has_carried:
                break
        except Exception as error:
            raise DataError(_explain(error, pipelines, pickler.latest)) from error
    raise DataError(
        f"the pipeline is over {MAX_PICKLE_BYTES >> 20} MiB when pickled. Keep the data in files "
        "and let the pipeline read or map them, as np.load(path, mmap_mode='r') does. A map of a "
        "deleted file, or one with changes that its file lacks, counts in full. Or pass "
        "Loader(fork=True), whose workers inherit the pipeline."
    )


def _explain(error: Exception, pipelines: Sequence[Pipeline], culprit: object) -> str:
    roots = [named for pipeline in pipelines for named in pipeline.user_objects()]
    names = find_held(roots, lambda value: value is culprit)
    where = "".join(f" (at {name})" for name in names)
    fix = _OPEN_IT_THERE
    if handles.is_lmdb(culprit, "Transaction") or type(culprit).__name__ in ("_Database", "Cursor"):
        fix = "Keep only the LMDB environment, and begin a transaction where you read a record."
    fix += " Or pass Loader(fork=True), whose workers inherit the pipeline."
    return f"the pipeline cannot be sent to data workers: {str(error).rstrip('.')}{where}. {fix}"


@contextmanager
def _spawned_main_by_value() -> Iterator[None]:
    """In a process that `multiprocessing` spawned, the script has a name that workers lack."""
    main = sys.modules.get(MAIN_ALIAS)
    is_spawned = getattr(main, "__name__", None) == MAIN_ALIAS
    if is_spawned:
        cloudpickle.register_pickle_by_value(main)
    try:
        yield
    finally:
        if is_spawned:
            cloudpickle.unregister_pickle_by_value(main)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: _BoundedBuffer, *, may_carry: bool, same_host: bool) -> None:
        super().__init__(buffer)
        self.files: dict[str, File] = {}
        self.has_carried = self.has_met_client = self.has_met_torch = False
        self._clients = (Store, *storage_clients())
        self.latest: object = None  # At a failure, the object that caused it.
        self._may_carry, self._same_host = may_carry, same_host
        self._memory = mapped.MemoryMap()
        self._whole_files: dict[mapped.WholeFile, mapped.WholeFile] = {}
        self._storages: dict[tuple[int, int], tuple[Any, Any]] = {}
        self._globals = {id(each): n for n, each in enumerate(global_generators()) if each}
        self._hdf5 = getattr(sys.modules.get("h5py"), "HLObject", ())

    def reducer_override(self, value: Any) -> Any:
        self.latest, kind = value, type(value)
        if kind in _ARRAYS:
            return NotImplemented if value.base is None else self._reduce_array(value)
        self.has_met_torch |= kind is tensor_type() or value is sys.modules.get("torch", self)
        if kind is tensor_type():
            return self._reduce_tensor(value)
        self.has_met_client |= issubclass(kind, self._clients)
        if kind is CodeType:
            # cloudpickle blanks the names of source files, which a remote traceback needs.
            return marshal.loads, (marshal.dumps(value, _MARSHAL_VERSION),)
        if id(value) in self._globals:  # As after `from random import shuffle`.
            return global_generator, (self._globals[id(value)],)
        if kind in _OPEN_FILES and value not in (sys.stdout, sys.stderr):
            return self._reduce_file(value)
        if kind is tempfile._TemporaryFileWrapper:  # Whose copy would delete the file.
            return self._reduce_file(value.file)
        if kind is mmap.mmap:
            return self._reduce_map(value)
        if kind is memoryview and value.nbytes and value.c_contiguous:
            return self._reduce_memory(value)
        if issubclass(kind, self._hdf5):
            return self._reduce_hdf5(value)
        if handles.is_lmdb(value, "Environment"):
            return self._reduce_lmdb(value)
        if kind is _CACHED_FUNCTION and not _is_importable(value):
            return cache_function, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:  # Before Python 3.12 it holds a lock.
            return kind, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        return _untracked(value, reduced) if issubclass(kind, type) else reduced

    def _carries(self, size: int, *, is_writable: bool) -> bool:
        is_wanted = self._may_carry and (is_writable or not self._same_host)
        carries = is_wanted and size <= MAX_PICKLE_BYTES
        self.has_carried |= carries
        return carries

    def _refer_to(self, path: str) -> File:
        if path not in self.files:
            self.files[path] = handles.file_at(path)
        return self.files[path]

    def _region(self, value: Any, size: int) -> mapped.Region | None:
        """What it maps, if it is to be sent as that."""
        region = self._memory.find(mapped.address_of(value)) if size else None
        return None if not region or self._carries(size, is_writable=region.is_writable) else region

    def _reduce_array(self, array: Any) -> Any:
        if (region := self._region(array, array.nbytes)) is None:
            if array.nbytes > MAX_PICKLE_BYTES and not array.dtype.hasobject:
                raise _TooLargeError  # Before NumPy reads all of it to make a copy.
            return NotImplemented
        whole = mapped.WholeFile(self._refer_to(region.path), region.is_writable)
        offset = region.offset + mapped.address_of(array) - region.start
        layout = array.shape, array.dtype, offset, array.strides
        shared = self._whole_files.setdefault(whole, whole)
        return mapped.view_array, (type(array), layout, shared, region.path)

    def _reduce_tensor(self, tensor: Any) -> Any:
        """Torch's own way writes a storage's address, and the whole storage for each view of it."""
        is_dense = tensor.is_cpu and tensor.layout == sys.modules["torch"].strided
        is_special = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
        if not is_dense or is_special or vars(tensor):
            return NotImplemented
        storage = tensor.untyped_storage()
        if (key := (storage.data_ptr(), storage.nbytes())) not in self._storages:
            data = mapped.storage_bytes(storage) if storage.nbytes() else np.empty(0, np.uint8)
            self._storages[key] = data, storage
        layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        data = self._storages[key][0]
        return mapped.view_tensor, (data, tensor.dtype, layout, tensor.requires_grad)

    def _reduce_map(self, memory: mmap.mmap) -> Any:
        if (region := self._memory.find(mapped.address_of(memory))) is None:
            if len(memory) > MAX_PICKLE_BYTES:
                raise _TooLargeError
            return mapped.map_bytes, (memory[:], memory.tell())
        offset = region.offset + mapped.address_of(memory) - region.start
        file = self._refer_to(region.path)
        return mapped.map_file, (file, region.is_writable, offset, len(memory), memory.tell())

    def _reduce_memory(self, view: memoryview) -> Any:
        """cloudpickle would make bytes of it, whatever its items are."""
        if view.format == "B" and view.ndim == 1 and self._region(view, view.nbytes) is None:
            return NotImplemented
        return mapped.view_memory, (np.frombuffer(view, np.uint8), view.format, view.shape)

    def _reduce_file(self, file: Any) -> Any:
        if file.closed or not (file.readable() and file.seekable()):
            state = "closed" if file.closed else "open for writing, or is a pipe or a terminal"
            raise pickle.PicklingError(f"{getattr(file, 'name', 'a file')!r} is {state}")
        start, name = file.tell(), getattr(file, "name", "")
        file.flush()
        text = handles.text_options(file) if type(file) is io.TextIOWrapper else None
        stream = file if text is None else file.buffer
        raw = getattr(stream, "raw", stream)  # It may be a decompressor.
        path = handles.path_of(raw.fileno(), name) if type(raw) is io.FileIO else None
        size = os.path.getsize(path) if path else 0
        if path and not (text and self._carries(size, is_writable=file.writable())):
            return reopen, (self._refer_to(path).path, None, start, text)
        place = stream.tell()
        stream.seek(0)
        content = stream.read(MAX_PICKLE_BYTES + 1)
        stream.seek(place)
        return reopen, (path or "", content, start, text)

    def _reduce_hdf5(self, value: Any) -> Any:
        file = value.file if value else None
        if file is None or value.name is None or (path := handles.hdf5_path(file)) is None:
            raise pickle.PicklingError("an HDF5 object is closed, or is not in a file on disk")
        file.flush()
        # A trainer that can write to it holds a lock that keeps readers out.
        options = {} if file.mode == "r" else {"locking": False}
        options |= {"swmr": True} if file.swmr_mode else {}
        name = None if type(value).__name__ == "File" else value.name
        return handles.open_hdf5, (self._refer_to(path), name, options)

    def _reduce_lmdb(self, environment: Any) -> Any:
        flags, path = environment.flags(), os.path.abspath(environment.path())
        options = {name: flags[name] for name in ("subdir", "lock", "readahead")}
        file = self._refer_to(os.path.join(path, "data.mdb") if flags["subdir"] else path)
        return handles.open_lmdb, (file, options)


def _is_importable(function: Any) -> bool:
    """A cached function pickles as its name, which must lead a worker to that very function."""
    module = getattr(function, "__module__", None)
    found: Any = None if module in ("__main__", MAIN_ALIAS) else sys.modules.get(module or "")
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function


def _untracked(kind: type, reduced: Any) -> Any:
    """A class that travels by value, less what differs from one pickling of it to the next.

    That is cloudpickle's random id for it, and a cache that pickling an instance leaves on it.
    """
    tracker = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.get(kind)
    if reduced is NotImplemented or tracker is None:
        return reduced
    make, arguments, state, *rest = reduced
    state[0].pop("__slotnames__", None)
    return make, tuple(None if part is tracker else part for part in arguments), state, *rest


# Journaled pipelines call the rest by name.


def global_generator(number: int) -> Any:
    if global_generators()[number] is None:
        __import__("torch")
    return global_generators()[number]


def cache_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
