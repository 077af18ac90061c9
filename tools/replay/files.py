"""Writing a command's output file: whole or not at all, and never over the journal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from runtime.errors import ConfigError
from runtime.replay.storage.view import JournalView

OUTPUT = click.Path(dir_okay=False, path_type=Path)


@contextmanager
def replacing(path: Path, view: JournalView) -> Iterator[BinaryIO]:
    target, journal = Path(os.path.realpath(path)), os.path.realpath(view.database.name)
    if str(target) in (journal, f"{journal}-wal", f"{journal}-shm"):
        raise ConfigError(f"{path} is part of the journal. Name another file.")
    is_special = path.exists() and not path.is_file()  # Such as /dev/stdout.
    draft = path if is_special else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        if not is_special:
            draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise ConfigError(f"cannot write {path}: {reason}. Name another file.") from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()
