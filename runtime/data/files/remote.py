"""Objects at fsspec URLs. Their size and ETag stand in for a file's size and time."""

import functools
import io
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from runtime.data.credentials import url_without_secrets, without_secrets
from runtime.data.errors import SourceError
from runtime.data.extras import optional
from runtime.data.files.globbing import is_hidden_from, readings
from runtime.data.files.local import BUFFER_BYTES, Extent
from runtime.data.files.ranges import REQUESTS_AT_ONCE, RangeStream, request_threads
from runtime.wire.client.retry import Backoff

T = TypeVar("T")

LISTING_PATIENCE_SECONDS = 10.0
READING_PATIENCE_SECONDS = 120.0  # Without a byte arriving.

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+(::[a-zA-Z0-9+]+)*://")
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "mtime", "created")
_S3 = ("s3", "s3a")
# We try again ourselves, from where a read stopped, and want many requests under way.
_S3_CONFIG = {"retries": {"total_max_attempts": 1}, "max_pool_connections": REQUESTS_AT_ONCE}
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, ImportError, TypeError)
_LASTING_NAMES = ("Credential", "ParamValidation", "ProfileNotFound", "NotImplemented", "SSL")
_MOST_OPENED_AHEAD = 32
_opened_ahead: dict[tuple[Any, ...], io.BufferedReader] = {}
os.register_at_fork(after_in_child=_opened_ahead.clear)


class _ChangedError(Exception):
    pass


def is_url(pattern: str) -> bool:
    return _URL.match(pattern) is not None


class Store:
    """A filesystem, by a URL in it and the user's `storage_options`."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self.options = url, dict(options)
        self._is_s3 = url.partition("://")[0] in _S3
        self._by_process: dict[int, tuple[Any, str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.url, self.options)

    @property
    def _located(self) -> tuple[Any, str]:
        if (
            os.getpid() not in self._by_process
        ):  # A filesystem's event loop does not survive a fork.
            self._by_process[os.getpid()] = self._locate()
        return self._by_process[os.getpid()]

    def _locate(self) -> tuple[Any, str]:
        fsspec, options = optional("fsspec", f"reading {self.url!r}"), dict(self.options)
        if self._is_s3:
            optional("s3fs", f"reading {self.url!r}")
            configured = fsspec.config.conf.get("s3", {}) | options
            options["config_kwargs"] = _S3_CONFIG | configured.get("config_kwargs", {})
        filesystem, path = fsspec.core.url_to_fs(self.url, **options)
        return filesystem, path

    def find(self) -> list["RemoteFile"]:
        """What its own URL names or matches, in order."""
        filesystem, path = self._located
        listing = functools.partial(self._list, filesystem, path)
        found = self._retrying(listing, self.url, LISTING_PATIENCE_SECONDS, OSError)
        if any(info["type"] == "directory" for info in found.values()) and path in found:
            example = posixpath.join(self.url, "*")
            raise IsADirectoryError(f"{self.url!r} is a folder. Name its files, as in {example!r}.")
        files = [
            RemoteFile(filesystem.unstrip_protocol(key), info["size"], _version(info), key, self)
            for key, info in sorted(found.items())
            if info["type"] == "file" and not key.endswith("/")
            if not is_hidden_from(path, key)
        ]
        if not files:
            raise FileNotFoundError(f"no object matches {self.url!r}.")
        if sizeless := next((file for file in files if file.size is None), None):
            raise OSError(f"the server does not give the size of {sizeless.path!r}. Download it.")
        return files

    def fetch(self, file: "RemoteFile", start: int, stop: int) -> bytes:
        arrived: list[bytes] = []

        def missing() -> int:
            return stop - start - sum(map(len, arrived))

        def get_more() -> None:
            before = missing()
            try:
                (self._get_from_s3 if self._is_s3 else self._get)(
                    file, stop - before, stop, arrived
                )
            except Exception as error:
                if missing() == before or isinstance(error, _ChangedError):
                    raise
            if missing() == before:
                raise ConnectionError("the reply was empty")

        while missing() > 0:
            self._retrying(get_more, file.path, READING_PATIENCE_SECONDS, SourceError)
        if missing():
            raise SourceError(f"the server of {file.path!r} ignores ranges. Download the file.")
        return b"".join(arrived)

    def _list(self, filesystem: Any, path: str) -> dict[str, Any]:
        filesystem.invalidate_cache()
        try:
            if "*" not in path:
                return {path: filesystem.info(path)}
        except FileNotFoundError:
            if not re.search(r"[?\[]", path):
                return {}
        found = (filesystem.glob(each, detail=True) for each in readings(path, filesystem.exists))
        return dict(next(filter(None, found), {}))

    def _get(self, file: "RemoteFile", start: int, stop: int, into: list[bytes]) -> None:
        filesystem = self._located[0]
        data = filesystem.cat_file(file.key, start=start, end=stop)
        filesystem.invalidate_cache(file.key)
        info = filesystem.info(file.key)  # Afterwards, so that it vouches for those bytes.
        if (info["size"], _version(info)) != (file.size, file.version):
            raise _ChangedError
        into.append(data)

    def _get_from_s3(self, file: "RemoteFile", start: int, stop: int, into: list[bytes]) -> None:
        """S3 names the object's version in each reply, which saves asking for it."""
        filesystem = self._located[0]
        bucket, key, _ = filesystem.split_path(file.key)

        async def get() -> None:
            wanted = f"bytes={start}-{stop - 1}"
            reply = await filesystem._call_s3("get_object", Bucket=bucket, Key=key, Range=wanted)
            async with reply["Body"]:
                if _version(reply) != file.version:
                    raise _ChangedError
                while data := await reply["Body"].read(stop - start):
                    into.append(data)

        optional("fsspec.asyn", "S3").sync(filesystem.loop, get)

    def _retrying(
        self, attempt: Callable[[], T], name: str, patience: float, failure: type[Exception]
    ) -> T:
        backoff, deadline = Backoff(), time.monotonic() + patience
        while True:
            try:
                with _explaining_change(name):
                    return attempt()
            except (SourceError, ImportError):
                raise
            except Exception as error:
                if _is_lasting(error) or time.monotonic() > deadline:
                    raise self._explained(error, name, failure) from None
            time.sleep(backoff.next_pause())

    def _explained(self, error: Exception, name: str, failure: type[Exception]) -> Exception:
        """Errors are journaled and logged, so they lose their secrets and their causes."""
        said = without_secrets(f"{type(error).__name__}: {error}", self.options)
        fix = "Check the URL, the network, and the credentials of this host or in storage_options."
        if isinstance(error, FileNotFoundError) and failure is SourceError:
            said, fix = "it has gone since the dataset was made", "Put it back."
        kind = type(error) if failure is OSError and type(error) in _LASTING else failure
        return kind(f"cannot read {name!r}: {said.rstrip('.')}. {fix}")


class RemoteFile(NamedTuple):
    path: str  # Its URL.
    size: int
    version: str
    key: str  # What its filesystem calls it.
    store: Store

    def open(self, extents: Sequence[Extent] = ()) -> io.BufferedReader:
        """A stream that raises rather than give a byte of an object that has changed."""
        return _opened_ahead.pop((self, *extents), None) or self._open(extents)

    def open_ahead(self, extents: Sequence[Extent]) -> None:
        """Send the first requests of a coming `open` now."""
        if (key := (self, *extents)) not in _opened_ahead:
            _opened_ahead[key] = self._open(extents)
        for stale in list(_opened_ahead)[:-_MOST_OPENED_AHEAD]:
            _opened_ahead.pop(stale, None)

    def _open(self, extents: Sequence[Extent]) -> io.BufferedReader:
        inside = [(start, min(stop, self.size)) for start, stop in extents]
        stream = RangeStream(functools.partial(self.store.fetch, self), self.size, inside)
        return io.BufferedReader(stream, BUFFER_BYTES)

    def read_each(self, extents: Sequence[Extent]) -> list[bytes]:
        def fetch(extent: Extent) -> bytes:
            return self.store.fetch(self, extent[0], min(extent[1], self.size))

        return list((request_threads().map if len(extents) > 1 else map)(fetch, extents))


def in_background(work: Callable[[], object]) -> None:
    """For work that only saves time. Its errors are met again by the read that it prepares."""
    request_threads().submit(work)


def find_objects(url: str, options: Mapping[str, Any]) -> list[RemoteFile]:
    if (shown := url_without_secrets(url)) != url:
        raise ValueError(
            f"{shown!r} holds a credential, and the names of files are "
            "journaled. Give it in storage_options, which are not."
        )
    return Store(url, options).find()


@contextmanager
def _explaining_change(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, _ChangedError) and _status(error) != 416:  # Past its end.
            raise
        raise SourceError(
            f"{name!r} has changed since the dataset was made, by its size or its ETag. "
            "Leave objects alone while a job reads them."
        ) from None


def _version(info: Mapping[str, Any]) -> str:
    return next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), "")


def _status(error: BaseException) -> int:
    """The HTTP status behind an error of aiohttp's or botocore's, or 0."""
    response = getattr(error.__cause__ or error, "response", None)
    if isinstance(response, dict):
        return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    status = getattr(error.__cause__ or error, "status", 0)
    return status if isinstance(status, int) else 0


def _is_lasting(error: Exception) -> bool:
    if status := _status(error):
        return 300 <= status < 500 and status not in (408, 429) and "Timeout" not in str(error)
    return isinstance(error, _LASTING) or any(n in type(error).__name__ for n in _LASTING_NAMES)
