"""Noticing that a peer has gone silent.

Heartbeats are not events: only the verdicts drawn from them are. Silence counts only while this
server was itself able to listen, so after a restart, a freeze or a database outage everyone gets
a full new time-out.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from eventstore.hosting.host import Host, Observer
from eventstore.machine import Decide, Decision, S
from eventstore.status import StatusError

K = TypeVar("K", bound=Hashable)

_SWEEPS_PER_TIMEOUT = 10


class Watchdog(Observer[S], Generic[S, K]):
    """Commits `expire`'s verdict on each of the `expected` peers that is silent for too long."""

    def __init__(
        self,
        host: Host[S],
        timeout: float,
        expected: Callable[[S], Iterable[K]],
        expire: Decide[S, K, None],
        *,
        timeout_of: Callable[[K], float] | None = None,
    ) -> None:
        """Where peers have time-outs of their own, `timeout` sets only the pace of the sweeps."""
        self._timeout_of = timeout_of or (lambda _: timeout)
        self.timeout = timeout
        self._host = host
        self._expected = expected
        self._expire = expire
        # Counted in sweeps and not in seconds, since no sweep happens while we are frozen.
        self._silent_sweeps: dict[K, int] = {}
        host.observe(self)

    def recovered(self, state: S) -> None:
        self._silent_sweeps.clear()
        self._host.tasks.repeat(self._expire_overdue, every=self.timeout / _SWEEPS_PER_TIMEOUT)

    def heard(self, peer: K) -> None:
        self._silent_sweeps.pop(peer, None)

    def silent_seconds(self, peer: K) -> float:
        """At least this long, and less than a sweep more."""
        return max(0, self._silent_sweeps.get(peer, 0) - 1) * self.timeout / _SWEEPS_PER_TIMEOUT

    async def _expire_overdue(self) -> None:
        try:
            for peer in await self._host.read(self._sweep):
                cause = f"silent for {self._timeout_of(peer):g} s"
                await self._host.execute(self._expire_if_still_silent, peer, cause=cause)
        except StatusError:
            self._silent_sweeps.clear()
            raise

    def _sweep(self, state: S) -> list[K]:
        silent = self._silent_sweeps
        self._silent_sweeps = {peer: silent.get(peer, 0) + 1 for peer in self._expected(state)}
        return [peer for peer in self._silent_sweeps if self._is_overdue(peer)]

    def _is_overdue(self, peer: K) -> bool:
        allowed = self._timeout_of(peer) / self.timeout * _SWEEPS_PER_TIMEOUT
        return self._silent_sweeps.get(peer, 0) >= allowed + 1

    def _expire_if_still_silent(self, state: S, peer: K, now: int) -> Decision[None]:
        return self._expire(state, peer, now) if self._is_overdue(peer) else Decision([], None)
