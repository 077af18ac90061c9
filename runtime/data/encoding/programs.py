"""Packing a pipeline to be sent to data workers, and unpacking it there."""

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from runtime.data.encoding.pickling import MAX_PICKLE_BYTES, dump
from runtime.data.errors import DataError, SourceError
from runtime.data.held import own_code
from runtime.data.pipeline.files import File
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.user_code import UserCode
from runtime.wire.pb.data_pb2 import DatasetDef, Program
from runtime.wire.token import TOKEN_VARIABLE, is_signed, sign

__all__ = ["MAX_PICKLE_BYTES", "Unpacked", "pack", "sign_program", "unpack"]

# A journaled pipeline names our classes by module, so a module that moves must be listed here.
_MOVED_MODULES = {"runtime.data.stock_elements": "runtime.data.tfdata.elements"}
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# The user's modules that unpickling has brought into this process, as they were then.
_imported: dict[str, bytes] = {}


class Unpacked(NamedTuple):
    pipeline: Pipeline
    code: UserCode
    files: list[File]  # Those that it holds open or mapped.


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED_MODULES.get(module, module), name)


def pack(pipeline: Pipeline, description: str, *, same_host: bool = False) -> DatasetDef:
    """All of a definition but what `sign_program` adds."""
    pickled, files = dump(pipeline, same_host=same_host)
    directory, paths, modules = os.getcwd(), _own_import_paths(), _own_modules(list(sys.modules))
    program = Program(
        pickle=pickled,
        python=_PYTHON,
        directory=directory,
        import_paths=paths,
        modules=modules,
        files=[
            Program.File(path=os.fsencode(file.path), size=file.size, modified_ns=file.modified_ns)
            for file in files
        ],
    ).SerializeToString(deterministic=True)
    return DatasetDef(
        description=description,
        program=program,
        # With the modules, so that no worker runs a stale import of one.
        environment=_hash(repr((directory, paths, sorted(modules.items()))).encode()).hex(),
        source_map=pipeline.source_map(),
    )


def sign_program(definition: DatasetDef, token: str) -> None:
    definition.signature = sign(token, definition.program)
    # By way of the signature, so that a copy with a wrong token cannot stand in for a good one.
    named = definition.signature + definition.environment.encode()
    definition.dataset = _hash(named).hex()


def unpack(definition: DatasetDef, token: str) -> Unpacked:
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
    files = [File(os.fsdecode(file.path), file.size, file.modified_ns) for file in program.files]
    for file in files:
        file.check_unchanged()
    before = set(sys.modules)
    pipeline: Pipeline = _Unpickler(io.BytesIO(program.pickle)).load()
    _imported.update(_own_modules(sys.modules.keys() - before))
    for name, digest in _imported.items():
        if program.modules.get(name, digest) != digest:
            raise SourceError(
                f"{sys.modules[name].__file__!r} differs from the module that the trainer has, so "
                "this worker would compute other data. Restore it, or restart the trainer."
            )
    return Unpacked(pipeline, UserCode(pipeline), files)


def _own_import_paths() -> list[str]:
    paths = dict.fromkeys(map(os.path.abspath, sys.path))
    own = (path for path in paths if os.path.exists(path) and not own_code.is_installed(path))
    return [path for path in own if path == os.getcwd() or not _is_scratch(path)]


def _is_scratch(path: str) -> bool:
    """Whether it is a folder with nothing in it but what torch has generated there."""
    with suppress(OSError), os.scandir(path) as entries:
        return all(e.name.startswith((own_code.GENERATED_PREFIX, "__pycache__")) for e in entries)
    return False


def _own_modules(names: Iterable[str]) -> dict[str, bytes]:
    """A hash of the source of each that is the user's own."""
    hashes = {}
    for name in names:
        file = own_code.source_file(name)
        # On a data worker the alias is of the worker's own main module.
        if file.endswith(".py") and name != own_code.MAIN_ALIAS and own_code.is_own_module(name):
            with suppress(OSError):
                hashes[name] = _hash(Path(file).read_bytes())
    return hashes


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:12]
