"""Sending the user's own modules along with a pipeline, to workers that share no disk with it."""

import io
import os
import sys
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from runtime.data.held import own_code
from runtime.scratch import anonymous_file

MAX_BYTES = 32 << 20

_adopted: dict[bytes, IO[bytes]] = {}


def archive(modules: Iterable[str]) -> bytes:
    """A zip of their source. Of a package, it has every module, for imports that come later."""
    files: dict[Path, Path] = {}
    for module in modules:
        files.update(_files_of(module))
    if (size := sum(path.stat().st_size for path in files.values())) > MAX_BYTES:
        raise ValueError(
            f"your own modules have {size >> 20} MiB of source, and a pipeline carries at most "
            f"{MAX_BYTES >> 20}. Install the large ones as packages, here and on the workers."
        )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for name in sorted({f"{folder}/" for each in files for folder in each.parents[:-1]}):
            zipped.writestr(zipfile.ZipInfo(name), b"")  # A folder with no __init__.py needs it.
        for each, path in sorted(files.items()):
            zipped.writestr(zipfile.ZipInfo(str(each)), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue() if files else b""


def adopt(zipped: bytes) -> None:
    """Last on the path, so that a copy which has its data files beside it comes first."""
    if zipped and zipped not in _adopted:
        file = _adopted[zipped] = anonymous_file()
        file.write(zipped)
        file.flush()
        sys.path.append(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _files_of(module: str) -> Iterator[tuple[Path, Path]]:
    """Each file's place in the archive, and on the disk."""
    path, parts = Path(own_code.source_file(module)), module.split(".")
    if path.name != "__init__.py":
        if module != "__main__":
            yield Path(*parts[:-1], f"{parts[-1]}.py"), path
    elif not own_code.source_file(module.rpartition(".")[0]):  # Or its parent's search has it.
        for each in filter(Path.is_file, path.parent.rglob("*.py")):
            yield Path(*parts, each.relative_to(path.parent)), each
