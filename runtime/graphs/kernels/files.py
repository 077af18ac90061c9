"""Checkpoints

Paths are a peer's, so each is held to the folder that the worker was given. Writing one counts as a
write: it happens in the committer, where all variables are as one step left them.
"""

import functools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs import offload
from runtime.graphs.checkpoints import bundle
from runtime.graphs.checkpoints.slices import Part
from runtime.graphs.kernels.registry import Outputs, Site, check_kind, integer, kernel
from runtime.wire.tensors import Array, DType, describe

_ELSEWHERE = (
    "Or leave the files to the chief, with tf.train.CheckpointOptions(experimental_io_device="
    "'/job:chief/task:0') or with Saver(sharded=False)."
)


def _locate(folder: Path | None, name: str) -> Path:
    if folder is None:
        problem = "this worker opens no files. Start it with --checkpoint-dir."
    elif "\0" in name or "://" in name:
        problem = f"{quoted(name)} is not a path on this host."
    elif (path := Path(os.path.realpath(name))).parent.is_relative_to(folder):
        return path
    else:
        problem = f"{quoted(name)} is outside this worker's --checkpoint-dir, {folder}."
    raise StatusError(Code.PERMISSION_DENIED, f"{problem} {_ELSEWHERE}")


def _on_disk(site: Site) -> bundle.Locate:
    offload.leave_the_loop()
    return functools.partial(_locate, site.checkpoints)


def _strings(array: Array) -> list[bytes]:
    check_kind(array, "O")
    return list(array.flat)


def _path(array: Array) -> str:
    if len(paths := _strings(array)) != 1:
        raise invalid(f"it needs one path, not {describe(array.dtype, array.shape)}.")
    return os.fsdecode(paths[0])


def _parts(slices: Array) -> list[Part | None]:
    return [Part.parse(text.decode()) if text else None for text in _strings(slices)]


@kernel("ShardedFilename")
def sharded_filename(prefix: Array, shard: Array, count: Array) -> Outputs:
    return os.fsencode(f"{_path(prefix)}-{integer(shard):05}-of-{integer(count):05}")


@kernel("SaveV2", outputs=0, writes=True, stateful=True)
def save(prefix: Array, names: Array, slices: Array, *values: Array, site: Site) -> Outputs:
    saved = [bundle.Saved(*x) for x in zip(_strings(names), values, _parts(slices), strict=True)]
    bundle.write(_path(prefix), saved, _on_disk(site))
    return None


@kernel("RestoreV2", outputs="dtypes", stateful=True)
def restore(
    prefix: Array, names: Array, slices: Array, *, site: Site, dtypes: Sequence[DType]
) -> Outputs:
    checkpoint, values = bundle.Checkpoint(_path(prefix), _on_disk(site)), []
    for name, part, dtype in zip(_strings(names), _parts(slices), dtypes, strict=True):
        values.append(value := checkpoint.read(name, part))
        if value.dtype != dtype:
            found = describe(value.dtype, value.shape)
            raise invalid(f"{quoted(name.decode())} was saved as {found}, not as {dtype}.")
    return tuple(values)


@kernel("MergeV2Checkpoints", outputs=0, writes=True, stateful=True)
def merge(
    sources: Array,
    prefix: Array,
    *,
    site: Site,
    delete_old_dirs: bool = True,
    allow_missing_files: bool = False,
) -> Outputs:
    locate, parts = _on_disk(site), list(map(os.fsdecode, _strings(sources)))
    if allow_missing_files:
        parts = [part for part in parts if locate(f"{part}.index").exists()] or parts
    bundle.merge(parts, _path(prefix), locate)
    for folder in {locate(f"{part}.index").parent for part in parts if delete_old_dirs}:
        with suppress(OSError):  # It holds something else too.
            if folder != site.checkpoints:
                folder.rmdir()
    return None
