"""The one policy for trying again: which errors call for it, and how long to pause."""

import secrets

from eventstore.status import Code, StatusError

FIRST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 0.25
# When to log that we are waiting: not for as short a time as a restart takes, and then seldom.
FIRST_COMPLAINT_SECONDS = 3.0
COMPLAINT_SECONDS = 60.0

_RETRIED = frozenset({Code.UNAVAILABLE, Code.CANCELLED, Code.DEADLINE_EXCEEDED})

# gRPC tells these apart only in its messages.
_NO_PONG = ("ping timeout", "keepalive watchdog timeout", "keepalive timeout")
_NO_CONNECTION = "failed to connect"
_NO_SUCH_HOST = ("DNS resolution failed", "errors resolving")
_WRONG_NAME = "its certificate is for another name, which PERDURE_TLS_NAME can give"
_HANGS_UP = "it hangs up, as when it is stopping, or refuses callers without TLS or a certificate"
_FAILED_CONNECTIONS = {
    "Hostname Verification": _WRONG_NAME,
    "is not in peer certificate": _WRONG_NAME,
    "has expired": "its certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not one that PERDURE_TLS_CA vouches for",
    "WRONG_VERSION_NUMBER": "it does not speak TLS, and this process is set to",
    **dict.fromkeys(["Socket closed", "reset by peer", "Broken pipe"], _HANGS_UP),
}


class Backoff:
    """Pauses that double, with jitter so that the clients of one server do not return together."""

    def __init__(self) -> None:
        self._longest = FIRST_PAUSE_SECONDS

    def next_pause(self) -> float:
        longest, self._longest = self._longest, min(2 * self._longest, LONGEST_PAUSE_SECONDS)
        # Not from `random`, whose state is the trainer's and is the same on every rank.
        return longest * (1 - secrets.randbits(16) / 2**17)


def is_answer(error: StatusError) -> bool:
    """Only a server attaches payloads, so an error that has one is no outage, whatever its code."""
    return error.code not in _RETRIED or bool(error.payloads)


def is_timeout(error: StatusError) -> bool:
    """Whether a try or its ping ran out of time, as either may on a link that is only slow."""
    is_late = error.code is Code.DEADLINE_EXCEEDED and not error.payloads
    return is_late or any(sign in error.message for sign in _NO_PONG)


def is_unreachable(error: StatusError) -> bool:
    return any(sign in error.message for sign in (_NO_CONNECTION, *_NO_SUCH_HOST))


def explain(error: StatusError) -> str:
    """A retried error in plain words, where gRPC's own are about its internals."""
    if _NO_CONNECTION in error.message:
        plainly = (words for sign, words in _FAILED_CONNECTIONS.items() if sign in error.message)
        return next(plainly, "nothing accepts connections there")
    if is_unreachable(error):
        return "no such host is known"
    return "it does not respond" if is_timeout(error) else error.message.rstrip(".")
