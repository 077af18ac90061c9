"""The dispatcher's limits, and the checks that several decisions share."""

from eventstore.status import Code, StatusError
from runtime.data.dispatcher.state import State
from runtime.errors import exhausted, require
from runtime.wire.pb import dispatcher_events_pb2 as pb

MAX_NAME_LENGTH = 1024
MAX_WORKERS = 16_384
MAX_DATASETS = 65_536
MAX_JOBS = 65_536
MAX_READERS = 65_536
MAX_OPEN_RUNS = 8192
MAX_STATE_BYTES = 1 << 20


def require_name(what: str, name: str) -> None:
    require(0 < len(name) <= MAX_NAME_LENGTH, f"{what} must have 1 to {MAX_NAME_LENGTH} characters")


def require_room(what: str, count: int, limit: int) -> None:
    if count >= limit:
        raise exhausted(
            f"this dispatcher has reached its limit of {limit:,} {what}. "
            "Free some with `perdure delete`, or start another on a --stream of its own."
        )


def find_reader(state: State, number: int) -> pb.Reader:
    """A loader's. Stock clients have their own calls."""
    if number not in state.readers or state.jobs[state.readers[number].info.job].stock is not None:
        raise StatusError(Code.NOT_FOUND, f"reader {number} is not open")
    return state.readers[number]
