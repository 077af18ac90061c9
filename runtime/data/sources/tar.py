"""Samples in tar archives, by WebDataset's convention: members that share a stem are one."""

import io
import posixpath
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any, Self

from runtime.data.errors import SourceError
from runtime.data.files import formats
from runtime.data.files.finding import AnyFile
from runtime.data.files.remote import RemoteFile
from runtime.data.sources.base import (
    SPLIT_SHIFT,
    Item,
    Streamed,
    Tracker,
    fingerprint_files,
    map_parts,
)
from runtime.wire.pb.data_pb2 import SourceMap

MAX_MEMBER_BYTES = 256 << 20
KEY = "__key__"


class _StrictInfo(tarfile.TarInfo):
    """`tarfile` takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(f"{error} at byte {archive.offset:,}") from None


class _Forwards:
    """The little of a file that `tarfile` needs. Its own stream mode copies all data twice more."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._place = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._place += len(data)
        return data

    def seek(self, place: int) -> None:
        while place > self._place and self.read(min(place - self._place, 1 << 20)):
            pass

    def tell(self) -> int:
        return self._place


class TarSamples(Streamed):
    needs_lanes = True

    def __init__(self, files: Sequence[AnyFile]) -> None:
        self._files = files
        self.splits = len(files)
        self.sizes = [file.size for file in files]

    def fingerprint(self) -> str:
        return f"tar samples of {fingerprint_files(self._files)}"

    def name_split(self, split: int) -> str:
        return repr(self._files[split].path)

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        return f"{self.name_split(split)}, sample {place}"

    def source_map(self) -> SourceMap:
        starts = range(0, self.splits << SPLIT_SHIFT, 1 << SPLIT_SHIFT)
        return map_parts("samples", [file.path for file in self._files], starts)

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        file, head = self._files[split], b""
        index = tracker.record = split << SPLIT_SHIFT
        try:
            with file.open([(0, file.size)]) as plain, formats.decompressed(plain) as stream:
                head = stream.peek(formats.HEAD_BYTES)
                for sample in _samples(_members(stream)):
                    yield (index,), sample
                    index = tracker.record = index + 1
        except tarfile.TarError as error:
            raise formats.refusal(file.path, head, formats.TAR, error) from None
        except formats.WrongFormatError as error:
            raise SourceError(f"{file.path!r} {error}", index) from None
        except OSError as error:
            raise SourceError(f"{self.locate(index)}: {error}", index) from None

    def read_ahead(self, split: int) -> None:
        if isinstance(file := self._files[split], RemoteFile):
            file.open_ahead([(0, file.size)])


def _members(stream: io.BufferedReader) -> Iterator[tuple[str, str, bytes]]:
    """The stem, the extension and the data of each member that belongs to a sample."""
    forwards: Any = _Forwards(stream)
    # Zeros end an archive, but others may follow, as `cat` leaves them.
    while stream.peek(1) or not forwards.tell():
        archive: Any = tarfile.TarFile(fileobj=forwards, tarinfo=_StrictInfo, encoding="utf-8")
        member, archive.firstmember = archive.firstmember, None
        while member is not None:
            folder, name = posixpath.split(member.name)
            stem, dot, extension = name.partition(".")
            is_metadata = member.name.startswith("__") and member.name.partition("/")[0].endswith(
                "__"
            )
            if stem and dot and not (member.isdir() or is_metadata):
                yield posixpath.join(folder, stem), extension.lower(), _data(archive, member)
            archive.members.clear()
            member = archive.next()
        while (rest := stream.peek(1)) and not rest[0]:
            forwards.read(len(rest) - len(rest.lstrip(b"\0")))


def _data(archive: Any, member: tarfile.TarInfo) -> bytes:
    if not member.isfile():
        raise formats.WrongFormatError(
            f"has {member.name!r} as a link or a device, with no data of its own. "
            "Make the archive with `tar --dereference --hard-dereference`."
        )
    if member.size > MAX_MEMBER_BYTES:
        raise formats.WrongFormatError(
            f"has {member.name!r}, which is over {MAX_MEMBER_BYTES >> 20} MiB. Cut it into parts."
        )
    data: bytes = (archive.extractfile(member) if member.issparse() else archive.fileobj).read(
        member.size
    )
    if len(data) < member.size:
        raise tarfile.ReadError(f"it ends inside {member.name!r}")
    return data


def _samples(members: Iterator[tuple[str, str, bytes]]) -> Iterator[dict[str, Any]]:
    sample: dict[str, Any] = {}
    stems: set[str] = set()
    for stem, extension, data in members:
        is_new = stem != sample.get(KEY)
        if stem in stems if is_new else extension in sample:
            fault = "apart from the other members of its sample" if is_new else "twice"
            raise formats.WrongFormatError(
                f"has {f'{stem}.{extension}'!r} {fault}. Give each sample a name of its own, and "
                "make the archive with `tar --sort=name`."
            )
        if is_new:
            if sample:
                yield sample
            sample = {KEY: stem}
            stems.add(stem)
        sample[extension] = data
    if sample:
        yield sample
