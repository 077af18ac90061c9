"""Describing what a production has made, or why it failed, in a `Chunk`."""

import itertools
import socket
import traceback

from runtime.data.credentials import without_secrets
from runtime.data.errors import DataError, SourceError
from runtime.data.pipeline.production import Produced, Production
from runtime.data.sources.base import NO_RECORD
from runtime.wire.pb.data_pb2 import Chunk, Failure

_MAX_MESSAGE_LENGTH = 16_000


def describe(production: Production, made: Produced, record: int, *, digests: bool = True) -> Chunk:
    """`record` is the one that was in hand."""
    indices = list(itertools.chain.from_iterable(made.indices))
    chunk = Chunk(
        pieces=made.pieces,
        ends_split=made.ends_split,
        digests=made.digests if digests else (),
        indices=indices,
        index_counts=map(len, made.indices) if len(indices) != len(made.indices) else (),
        offsets=made.offsets if production.has_offsets else (),
        line_counts=made.line_counts,
        seconds=made.seconds,
        is_last=made.is_last,
    )
    if made.error is not None and record == NO_RECORD:
        chunk.failure.CopyFrom(_failure(made.error, "the pipeline failed"))
    elif made.error is not None:
        place = production.pipeline.blame(record)
        chunk.failure.CopyFrom(_failure(made.error, f"the pipeline failed on {place}"))
        chunk.failure.record = record
    return chunk


def not_loaded(error: BaseException) -> Chunk:
    return Chunk(failure=_failure(error, "the pipeline could not be loaded"), is_last=True)


def _failure(error: BaseException, context: str) -> Failure:
    if isinstance(error, DataError):
        message = str(error) if isinstance(error, SourceError) else f"{context}: {error}"
    else:
        summary = traceback.format_exception_only(error)[0].strip()[:1000]
        trace = "".join(traceback.format_exception(error))[-_MAX_MESSAGE_LENGTH:]
        message = f"{context}: {summary}\n\nOn the data worker, at {socket.gethostname()}:\n{trace}"
    message = without_secrets(message.rstrip())
    return Failure(message=message.encode(errors="backslashreplace").decode())
