"""What can be done to a server. Each fault returns once the server is able to serve again.

A fault at a random moment would mostly find the server idle. So each first catches a call or a
commit in a proxy, and strikes while that is under way.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from random import Random

from .cluster import LEASE_SECONDS, Instance, Server
from .proxy import Direction, Proxy
from .referee import BrokenPromiseError

_QUICKLY = 0.002  # Between looks, where the moment that is looked for soon passes.
_SUCCESSOR_DELAY_SECONDS = 0.005  # Leaves time to freeze it between its claim and its first event.


def kill(server: Server, random: Random) -> None:
    link = server.owner.link
    if link is not None and random.random() < 0.5:
        _catch(server, link, random.choice(list(Direction)))
        server.referee.pause(random.uniform(0, 0.05))  # For more calls to queue behind it.
        server.kill()
        link.cut()
    else:
        _wait_until_busy(server, random)
        server.kill()
    server.start()


def kill_twice(server: Server, random: Random) -> None:
    """The second time as it recovers, just after it has taken its stream."""
    key = server.owner_key()
    _wait_until_busy(server, random)
    server.kill()
    server.launch(server.owner)
    _wait_until_taken(server, server.owner, key)
    server.referee.pause(random.uniform(0, 0.03))
    server.owner.process.kill()
    server.start()


def freeze(server: Server, random: Random, *, leases: tuple[float, float]) -> None:
    """For a time between these two multiples of the lease."""
    _wait_until_busy(server, random)
    with _frozen(server.owner):
        server.referee.pause(LEASE_SECONDS * random.uniform(*leases))


def drop_clients(server: Server, random: Random) -> None:
    _drop(server, server.front, random)


def drop_database(server: Server, random: Random) -> None:
    assert server.owner.link is not None
    _drop(server, server.owner.link, random)


def depose(server: Server, random: Random, *, frozen: bool) -> None:
    """A standby takes over, and then a commit that the old owner had sent reaches the database.

    The successor is frozen meanwhile. Once it has written, the commit would fail on its position
    alone, and prove nothing about the epoch.
    """
    old, new, referee = server.owner, server.spare, server.referee
    assert old.link is not None
    assert new.link is not None
    key = server.owner_key()
    _catch(server, old.link, Direction.REQUESTS)
    referee.pause(random.uniform(0, 0.05))
    with _frozen(old) if frozen else nullcontext():
        new.link.delay_seconds = _SUCCESSOR_DELAY_SECONDS
        server.launch(new)
        _wait_until_taken(server, new, key)
        new.process.send(signal.SIGSTOP)
        new.link.delay_seconds = 0
        server.front.target = None
        epoch = server.look(server.stream.info).epoch
        end = server.look(server.stream.last_position)
    old.link.release()
    referee.wait_for(lambda: not old.process.is_running(), "the deposed owner to exit")
    for record in server.look(lambda: list(server.stream.records(server.stream.head_at(end)))):
        if record.epoch < epoch:
            raise BrokenPromiseError(
                f"the deposed owner committed position {record.position} in epoch {record.epoch}, "
                f"after epoch {epoch} had begun"
            )
    new.process.send(signal.SIGCONT)
    server.owner, server.spare = new, old
    server.wait_until_serving()


def _drop(server: Server, proxy: Proxy, random: Random) -> None:
    """Lose a request, or the reply to one that was carried out."""
    _catch(server, proxy, random.choice(list(Direction)))
    server.referee.pause(random.uniform(0, 0.03))
    proxy.cut()


def _catch(server: Server, proxy: Proxy, direction: Direction) -> None:
    def has_caught() -> bool:
        server.check_alive()
        return proxy.is_holding

    proxy.hold(direction)
    server.referee.wait_for(has_caught, "traffic", every=_QUICKLY)


def _wait_until_busy(server: Server, random: Random) -> None:
    _catch(server, server.front, Direction.REQUESTS)
    server.front.release()
    server.referee.pause(random.uniform(0, 0.005))


@contextmanager
def _frozen(instance: Instance) -> Iterator[None]:
    instance.process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        instance.process.send(signal.SIGCONT)


def _wait_until_taken(server: Server, taker: Instance, old_key: int) -> None:
    def is_taken() -> bool:
        server.keep_starting(taker)
        return server.owner_key() != old_key

    server.referee.wait_for(is_taken, "a new process to take the stream", every=5 * _QUICKLY)
