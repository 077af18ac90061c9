"""What a role supplies in order to be hosted: its state, and how each kind of event changes it.

    request ─► decide(state, request, now) ─► events ─► apply(state, event) ─► journal ─► reply

`decide` checks a request, and returns a `Decision` or raises `StatusError`. It changes nothing.
`apply` is the only code that changes state. It reads no clock, random source, file or socket, so
replay gives the state that the live process had.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.message import Message

S = TypeVar("S")  # A machine's state.
Q = TypeVar("Q")  # A request.
R = TypeVar("R")  # A reply.
E = TypeVar("E", bound=Message)  # An event.


class Decision(NamedTuple, Generic[R]):
    """Events that commit together or not at all, and the reply to give once they have."""

    events: Sequence[Message]
    reply: R


# The last argument is the time, in microseconds since 1970.
Decide = Callable[[S, Q, int], Decision[R]]


class Kind(NamedTuple):
    message: type[Message]
    apply: Callable[[Any, Any], None]
    subjects: Callable[[Any], Iterable[str]]


@dataclass(frozen=True)
class Machine(Generic[S]):
    """A role's state machine.

    `capture` turns state into one or more `snapshot_part` messages, and `restore` turns them
    back. The parts are consumed later on another thread, so they must share nothing that `apply`
    changes. Equal states must give equal parts: that is how states are compared and shown.
    """

    role: str
    initial: Callable[[], S]
    snapshot_part: type[Message]
    capture: Callable[[S], Iterable[Message]]
    restore: Callable[[Iterator[Any]], S]
    kinds: dict[str, Kind] = field(default_factory=dict)

    def applies(
        self, message: type[E], subjects: Callable[[E], Iterable[str]] = lambda event: ()
    ) -> Callable[[Callable[[S, E], None]], Callable[[S, E], None]]:
        """Register the function that applies `message`, whose name becomes the event's kind.

        `subjects` lists what an event concerns, as "type:name" strings.
        """

        def register(apply: Callable[[S, E], None]) -> Callable[[S, E], None]:
            if message.__name__ in self.kinds:
                raise ValueError(f"{self.role} already applies {message.__name__}")
            self.kinds[message.__name__] = Kind(message, apply, subjects)
            return apply

        return register

    def notes(
        self, message: type[E], subjects: Callable[[E], Iterable[str]] = lambda event: ()
    ) -> None:
        """Register an event that changes nothing, and is journaled for whoever reads it later."""
        self.applies(message, subjects)(lambda state, event: None)
