"""The error that a request can end with, in gRPC's vocabulary but free of gRPC."""

import enum
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Code(enum.IntEnum):
    """The canonical status codes, which gRPC and TensorFlow share."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class StatusError(Exception):
    """A request failed. `payloads` holds details for programs, keyed by type URL."""

    def __init__(
        self, code: Code, message: str, payloads: Mapping[str, bytes] | None = None
    ) -> None:
        super().__init__(code, message, payloads)
        self.code = code
        self.message = message
        self.payloads = dict(payloads or {})

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


@contextmanager
def ignoring_outages() -> Iterator[None]:
    """Suppress UNAVAILABLE, for a loop that will try again anyway."""
    try:
        yield
    except StatusError as error:
        if error.code is not Code.UNAVAILABLE:
            raise


# The caller's last stamp is not part of this stream's history.
HISTORY_DIFFERS = "type.googleapis.com/perdure.journal.HistoryDiffers"
# The request's id is too old for the table of replies to say whether it was applied.
REQUEST_FORGOTTEN = "type.googleapis.com/perdure.journal.RequestForgotten"
