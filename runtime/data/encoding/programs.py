"""Packing a pipeline to be sent to data workers, and unpacking it there."""

import hashlib
import io
import marshal
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from runtime.data.errors import DataError, SourceError
from runtime.data.pipeline.pipeline import Pipeline
from runtime.wire.pb.data_pb2 import DatasetDef, Program
from runtime.wire.token import TOKEN_VARIABLE, is_signed, sign

MAX_PICKLE_BYTES = 200 << 20
# A journaled pipeline names our classes by module, so a module that moves must be listed here.
_MOVED_MODULES = {"runtime.data.stock_elements": "runtime.data.tfdata.elements"}
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# The user's modules that unpickling has brought into this process, as they were then.
_imported: dict[str, bytes] = {}


class _BoundedBuffer(bytearray):
    def write(self, data: bytes) -> None:
        if len(self) + memoryview(data).nbytes > MAX_PICKLE_BYTES:
            raise DataError(
                f"the pipeline is over {MAX_PICKLE_BYTES >> 20} MiB when pickled. Keep the data "
                "in files, such as .npy, and let the pipeline read it from there."
            )
        self.extend(pickle.PickleBuffer(data).raw())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        # cloudpickle blanks the names of source files, which a remote traceback needs.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED_MODULES.get(module, module), name)


def pack(pipeline: Pipeline, description: str) -> DatasetDef:
    """All of a definition but what `sign_program` adds."""
    try:
        _Pickler(pickled := _BoundedBuffer()).dump(pipeline)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise DataError(
            f"the pipeline cannot be sent to data workers: {error}. Open files, locks and "
            "connections inside the function that uses them."
        ) from error
    directory, paths, modules = os.getcwd(), _own_import_paths(), _own_modules(list(sys.modules))
    program = Program(
        pickle=bytes(pickled),
        python=_PYTHON,
        directory=directory,
        import_paths=paths,
        modules=modules,
    ).SerializeToString(deterministic=True)
    return DatasetDef(
        description=description,
        program=program,
        # With the modules, so that no worker runs a stale import of one.
        environment=_hash(repr((directory, paths, sorted(modules.items()))).encode()).hex(),
        source_map=pipeline.source.source_map(),
    )


def sign_program(definition: DatasetDef, token: str) -> None:
    definition.signature = sign(token, definition.program)
    # By way of the signature, so that a copy with a wrong token cannot stand in for a good one.
    named = definition.signature + definition.environment.encode()
    definition.dataset = _hash(named).hex()


def unpack(definition: DatasetDef, token: str) -> Pipeline:
    """Runs the sender's code, and adopts the sender's folder and import paths where they exist."""
    signed = definition.program
    if not is_signed(token, signed, definition.signature):
        raise DataError(
            "the pipeline is not signed with this data worker's token, so it was not run. "
            f"Give the trainer and the data workers the same {TOKEN_VARIABLE}."
        )
    program = Program.FromString(signed)
    if program.python != _PYTHON:
        raise DataError(
            f"the trainer runs Python {program.python} and this data worker {_PYTHON}. "
            "Functions can only be sent between equal versions."
        )
    with suppress(OSError):
        os.chdir(program.directory)
    sys.path[:0] = [path for path in program.import_paths if path not in sys.path]
    before = set(sys.modules)
    pipeline: Pipeline = _Unpickler(io.BytesIO(program.pickle)).load()
    _imported.update(_own_modules(sys.modules.keys() - before))
    for name, digest in _imported.items():
        if program.modules.get(name, digest) != digest:
            raise SourceError(
                f"{sys.modules[name].__file__!r} differs from the module that the trainer has, so "
                "this worker would compute other data. Restore it, or restart the trainer."
            )
    return pipeline


def _installed_folders() -> tuple[str, ...]:
    standard = sysconfig.get_path("stdlib")
    folders = [standard, *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)


def _own_import_paths() -> list[str]:
    installed = _installed_folders()
    paths = dict.fromkeys(map(os.path.abspath, sys.path))
    return [p for p in paths if os.path.exists(p) and not os.path.join(p, "").startswith(installed)]


def _own_modules(names: Iterable[str]) -> dict[str, bytes]:
    """A hash of the source of each that is the user's own, and neither installed nor ours."""
    installed, hashes = _installed_folders(), {}
    for name in names:
        # From its dict, since asking a lazy module for an attribute would import all of it.
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        file = file if isinstance(file, str) else ""
        is_own = file.endswith(".py") and not file.startswith(installed)
        if is_own and name.partition(".")[0] not in ("eventstore", "runtime"):
            with suppress(OSError):
                hashes[name] = _hash(Path(file).read_bytes())
    return hashes


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:12]
