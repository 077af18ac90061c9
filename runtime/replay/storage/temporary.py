"""A temporary journal that is read in place of a file which SQLite cannot open as it is."""

import shutil
import tempfile
from pathlib import Path

from eventstore.databases.sqlite import SqliteDatabase
from eventstore.errors import JournalError


class TemporaryJournal(SqliteDatabase):
    """Goes by the original's name. Fill `file`, and then open it. Closing it removes it."""

    def __init__(self, original: Path) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="perdure-replay-")
        self.file = Path(self._folder.name, "journal.db")
        super().__init__(self.file, read_only=True)
        self.name = str(original)

    def close(self) -> None:
        super().close()
        self._folder.cleanup()


def copy_of(path: Path, wal: Path) -> TemporaryJournal:
    """Only for a journal that no server has open."""
    copy = TemporaryJournal(path)
    try:
        shutil.copyfile(path, copy.file)
        shutil.copyfile(wal, f"{copy.file}-wal")
        copy.open()
    except OSError as error:
        copy.close()
        raise JournalError(
            f"{path} is in a read-only folder, and could not be copied to "
            f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room for it."
        ) from None
    except BaseException:
        copy.close()
        raise
    return copy
