"""Runs that belong together: those on several tasks, and the calls of a partial run."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from eventstore.closing import Closing
from eventstore.status import Code, StatusError
from runtime.cluster.names import Task
from runtime.errors import invalid
from runtime.sessions.cluster_session import ClusterSession, new_id
from runtime.sessions.graph import Node
from runtime.sessions.subgraphs import Feeds, Subgraph, results
from runtime.wire.client.links import LARGE_BYTES

_LIGHT_SECONDS = 1.0

Fetches = Node | Sequence[Node]


class Step(Closing):
    """Runs in one step can pass tensors, with `Graph.send` and `Graph.receive`.

    A sender does not wait for its receiver, so run the senders first, or use threads.
    """

    def __init__(self, session: ClusterSession) -> None:
        self.id = new_id()
        self._session = session
        self._tasks: set[Task] = set()
        self._is_closed = False

    def run(self, fetches: Fetches, feeds: Feeds | None = None) -> Any:
        """As `Session.run`."""
        if self._is_closed:
            raise invalid("this step is closed. Begin a new one.")
        return self._call(self._session.subgraph(_listed(fetches)), fetches, feeds)

    def close(self) -> None:
        """Cancel what still runs, and free the tensors that were never received."""
        self._end(at_once=True)

    def _call(
        self, subgraph: Subgraph, fetches: Fetches, feeds: Feeds | None, **flags: bool
    ) -> Any:
        nodes = _listed(fetches)
        request = subgraph.request(nodes, feeds or {})
        request.step_id = self.id
        for flag, value in flags.items():
            setattr(request, flag, value)
        self._tasks.add(subgraph.task)
        member, began = self._session.member(subgraph.task), time.monotonic()
        values = results(
            nodes, member.run(request, is_light=subgraph.was_light and not request.is_partial)
        )
        size = sum([value.nbytes for value in values if value is not None])
        subgraph.was_light = size <= LARGE_BYTES and time.monotonic() - began < _LIGHT_SECONDS
        return values[0] if isinstance(fetches, Node) else values

    def _end(self, *, at_once: bool) -> None:
        """Otherwise each task hears of it with the next run, which saves a call."""
        self._is_closed = True
        while self._tasks:
            try:
                member = self._session.member(self._tasks.pop())
            except StatusError:
                continue  # The session has ended there, and its steps with it.
            if at_once:
                member.clean_up(self.id)
            else:
                member.finished_steps.append(self.id)


class PartialRun(Closing):
    """One run of a graph, fed and fetched a part at a time. It ends with its last fetch."""

    def __init__(self, session: ClusterSession, fetches: Fetches) -> None:
        self._subgraph = session.subgraph(_listed(fetches))
        self._step = Step(session)
        self._unfetched = set(_listed(fetches))

    def run(self, fetches: Fetches, feeds: Feeds | None = None) -> Any:
        """Feed some inputs, each only once, and fetch some of what the run was set up with."""
        if not self._unfetched:
            raise invalid("this partial run has finished. Set up a new one.")
        nodes = _listed(fetches)
        for node in nodes:
            if node not in self._unfetched:
                raise invalid(f"{node!r} is not a fetch of this partial run, or was fetched.")
        left = self._unfetched.difference(nodes)
        try:
            flags = {"is_partial": True, "is_last_partial_run": not left}
            values = self._step._call(self._subgraph, fetches, feeds, **flags)
        except StatusError as error:
            if error.code is Code.UNAVAILABLE:  # Nobody knows whether those feeds arrived.
                self._unfetched.clear()
                self._step._end(at_once=False)
            raise
        self._unfetched = left
        if not left:
            self._step._end(at_once=False)
        return values

    def close(self) -> None:
        """Abandon the run, if it has not finished."""
        self._unfetched.clear()
        self._step.close()


def run_alone(session: ClusterSession, fetches: Fetches, feeds: Feeds | None, **flags: bool) -> Any:
    step = Step(session)
    try:
        return step._call(session.subgraph(_listed(fetches)), fetches, feeds, **flags)
    except KeyboardInterrupt:
        step.close()
        raise
    finally:
        step._end(at_once=False)


def _listed(fetches: Fetches) -> list[Node]:
    return list(fetches) if isinstance(fetches, Iterable) else [fetches]
