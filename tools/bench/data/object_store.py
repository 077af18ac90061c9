"""As much of S3 as reading needs, over a folder, with a delay. It takes little processor time.

A full imitation spends milliseconds on each request, and would be what a benchmark measured.
"""

import bisect
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from ...children import python_child

DELAY_SECONDS = 0.02
_PAGE = 1000
_MODIFIED = "Thu, 01 Jan 2026 00:00:00 GMT"


@contextmanager
def object_store(bucket: Path) -> Iterator[dict[str, Any]]:
    """Serves the files that the folder has now. Yields the `storage_options` that reach it."""
    with python_child("-m", __name__, str(bucket), failure="no object store") as (_, port):
        yield {"endpoint_url": f"http://127.0.0.1:{port}", "key": "any", "secret": "will do"}


class _Store(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, bucket: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        files = (path for path in bucket.rglob("*") if path.is_file())
        self.sizes = {str(path.relative_to(bucket)): path.stat().st_size for path in files}
        self.bucket, self.keys = bucket, sorted(self.sizes)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Readers hang up when they have enough."""

    def listing(self, query: dict[str, str]) -> bytes:
        prefix, after = query.get("prefix", ""), query.get("continuation-token", "")
        first = max(bisect.bisect_left(self.keys, prefix), bisect.bisect_right(self.keys, after))
        keys = [key for key in self.keys[first : first + _PAGE] if key.startswith(prefix)]
        entries = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{self.sizes[key]}</Size>"
            f'<ETag>"{self.sizes[key]}"</ETag><LastModified>2026-01-01T00:00:00Z</LastModified>'
            "</Contents>"
            for key in keys
        )
        if len(keys) == _PAGE:
            entries += f"<NextContinuationToken>{escape(keys[-1])}</NextContinuationToken>"
        head = f"<KeyCount>{len(keys)}</KeyCount><IsTruncated>{len(keys) == _PAGE}</IsTruncated>"
        head = head.replace("True", "true").replace("False", "false")
        return f"<ListBucketResult>{head}{entries}</ListBucketResult>".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Store

    def do_GET(self) -> None:
        time.sleep(DELAY_SECONDS)
        url = urlsplit(self.path)
        if not (key := unquote(url.path).lstrip("/").partition("/")[2]):
            self._begin(200, len(body := self.server.listing(dict(parse_qsl(url.query)))))
            self.wfile.write(body if self.command == "GET" else b"")
        elif (size := self.server.sizes.get(key)) is None:
            self._begin(404, 0)
        else:
            first, last = self.headers.get("Range", "bytes=0-")[len("bytes=") :].split("-")
            count = min(int(last or size) + 1, size) - int(first)
            self._begin(206 if "Range" in self.headers else 200, count, ETag=f'"{size}"')
            if self.command == "GET":
                with (self.server.bucket / key).open("rb") as file:
                    self.connection.sendfile(file, int(first), count)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _begin(self, status: int, length: int, **headers: str) -> None:
        self.send_response_only(status)
        for name, value in {
            "Content-Length": length,
            "Last-Modified": _MODIFIED,
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()


if __name__ == "__main__":
    store = _Store(Path(sys.argv[1]))
    threading.Thread(target=store.serve_forever, daemon=True).start()
    print(store.server_port, flush=True)
    sys.stdin.read()
    os._exit(0)
