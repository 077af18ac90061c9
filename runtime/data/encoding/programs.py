"""Packing a pipeline to be sent to data workers, and unpacking it there."""

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from runtime.data.encoding import own_modules
from runtime.data.encoding.pickling import dump
from runtime.data.errors import DataError, SourceError
from runtime.data.files.local import File
from runtime.data.held import own_code
from runtime.data.held.open_files import adopt_open_files
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.pipeline import Pipeline
from runtime.data.pipeline.producer import Producer
from runtime.data.pipeline.production import Production
from runtime.data.pipeline.spans import Span
from runtime.data.sources.base import Tracker
from runtime.wire.pb.data_pb2 import DatasetDef, Program
from runtime.wire.token import TOKEN_VARIABLE, is_signed, sign

# For a process that runs pipelines, unless the user has set them.
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # More cores take more workers.
    "PYTHONHASHSEED": "0",  # So that sets iterate alike on every worker.
    "PYTHONUNBUFFERED": "1",
}
# On the error of a read whose worker has yet to be given a withheld program.
NEEDS_PROGRAM = "type.googleapis.com/perdure.data.NeedsProgram"

# A journaled pipeline names our classes by module, so whatever moves must be listed here.
_MOVED = {
    "runtime.data.stock_elements": "runtime.data.tfdata.elements",
    "runtime.data.pipeline.files": "runtime.data.files.local",
    "runtime.data.pipeline.lines": "runtime.data.sources.lines",
    "runtime.data.pipeline.sources.Items": "runtime.data.sources.items",
    "runtime.data.pipeline.sources.NpyRows": "runtime.data.sources.npy",
    "runtime.data.pipeline.sources.Shards": "runtime.data.sources.shards",
}
_WRONG_TOKEN = (
    "the pipeline is not signed with this data worker's token, so it was not run. "
    f"Give the trainer and the data workers the same {TOKEN_VARIABLE}."
)
_LONGEST_STUB = 128
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# The user's modules that unpickling has brought into this process, as they were then.
_imported: dict[str, bytes] = {}


class Unpacked(NamedTuple):
    producers: list[Producer]  # One for each source.
    files: list[File]  # Those that it holds open or mapped.

    @classmethod
    def of(cls, pipelines: Sequence[Pipeline], files: list[File]) -> "Unpacked":
        adopt_open_files([named for pipeline in pipelines for named in pipeline.user_objects()])
        return cls(list(map(Producer, pipelines)), files)

    def produce(self, span: Span, tracker: Tracker, excused: Iterable[int]) -> Production:
        for file in self.files:
            file.check_unchanged()
        if span.source >= len(self.producers):
            raise DataError(f"the dataset has no source {span.source}")
        production = self.producers[span.source].produce(span, tracker)
        production.excused = frozenset(excused)
        return production


class Packed(NamedTuple):
    unsigned: DatasetDef
    is_withheld: bool  # From the journals, since it may hold credentials.
    names_torch: bool = False

    def signed(self, token: str) -> DatasetDef:
        definition = DatasetDef()
        definition.CopyFrom(self.unsigned)
        if self.is_withheld:
            stub = Program(withheld=sign(token, definition.program))
            definition.program = stub.SerializeToString()
        definition.signature = sign(token, definition.program)
        # By way of the signature, so that a copy with a wrong token cannot stand in for a good one.
        definition.dataset = _hash(definition.signature + definition.environment.encode()).hex()
        return definition


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED.get(f"{module}.{name}", _MOVED.get(module, module)), name)


def pack(
    bundle: Bundle, description: str, *, same_host: bool = False, with_code: bool = False
) -> Packed:
    """`with_code` adds the user's own modules. No journal gets those, as they may hold secrets."""
    pickled = dump(bundle.pipelines, same_host=same_host)
    directory, paths, modules = os.getcwd(), _own_import_paths(), _own_modules(list(sys.modules))
    program = Program(
        pickle=pickled.data,
        python=_PYTHON,
        directory=directory,
        import_paths=paths,
        modules=modules,
        own_modules=own_modules.archive(modules) if with_code else None,
        files=[
            Program.File(path=os.fsencode(file.path), size=file.size, modified_ns=file.modified_ns)
            for file in pickled.files
        ],
    ).SerializeToString(deterministic=True)
    definition = DatasetDef(
        description=description,
        program=program,
        # With the modules, so that no worker runs a stale import of one.
        environment=_hash(repr((directory, paths, sorted(modules.items()))).encode()).hex(),
        source_map=bundle.source_map(),
    )
    return Packed(definition, with_code or pickled.may_hold_credentials, pickled.names_torch)


def described_only(bundle: Bundle, description: str, packed: Packed | None) -> DatasetDef:
    """For a loader's own workers, which have the pipeline. A journal needs only its records."""
    definition = DatasetDef(description=description, source_map=bundle.source_map())
    code = packed.unsigned.program if packed and not packed.is_withheld else b""
    definition.dataset = _hash(definition.SerializeToString(deterministic=True) + code).hex()
    return definition


def is_withheld(definition: DatasetDef) -> bool:
    is_stub = len(definition.program) < _LONGEST_STUB  # Parsing a real one would copy its pickle.
    return is_stub and bool(Program.FromString(definition.program).withheld)


def restored(definition: DatasetDef, program: bytes, token: str) -> DatasetDef:
    """A definition with its withheld program put back, if that is the one that it names."""
    signature = Program.FromString(definition.program).withheld
    if not is_signed(token, program, signature):
        raise DataError(_WRONG_TOKEN)
    return DatasetDef(
        dataset=definition.dataset,
        description=definition.description,
        environment=definition.environment,
        program=program,
        signature=signature,
    )


def unpack(definition: DatasetDef, token: str) -> Unpacked:
    if not is_signed(token, definition.program, definition.signature):
        raise DataError(_WRONG_TOKEN)
    return load_program(definition.program)


def load_program(trusted: bytes) -> Unpacked:
    """Runs the sender's code, and adopts the sender's folder and import paths where they exist."""
    program = Program.FromString(trusted)
    if program.python != _PYTHON:
        raise DataError(
            f"the trainer runs Python {program.python} and this data worker {_PYTHON}. "
            "Functions can only be sent between equal versions."
        )
    with suppress(OSError):
        os.chdir(program.directory)
    sys.path[:0] = [path for path in program.import_paths if path not in sys.path]
    own_modules.adopt(program.own_modules)
    files = [File(os.fsdecode(file.path), file.size, file.modified_ns) for file in program.files]
    for file in files:
        file.check_unchanged()
    before = set(sys.modules)
    loaded = _Unpickler(io.BytesIO(program.pickle)).load()
    _imported.update(_own_modules(sys.modules.keys() - before))
    for name, digest in _imported.items():
        if program.modules.get(name, digest) != digest:
            raise SourceError(
                f"{sys.modules[name].__file__!r} differs from the module that the trainer has, so "
                "this worker would compute other data. Restore it, or restart the trainer."
            )
    return Unpacked.of(loaded if isinstance(loaded, list) else [loaded], files)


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
