"""A master: it opens a session across a cluster of workers, and runs graphs in it."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from eventstore.closing import Closing
from runtime.cluster.spec import Jobs
from runtime.sessions.cluster_session import ClusterSession
from runtime.sessions.graph import Graph
from runtime.sessions.steps import Fetches, PartialRun, Step, run_alone
from runtime.sessions.subgraphs import Feeds
from runtime.sessions.variables import Variable, open_variable


class Session(Closing):
    """A session on each task of `cluster`. One address alone is the task `ps:0`.

    Each call is retried through restarts of a worker for up to `timeout` seconds, and is applied
    once. A call that fails raises `StatusError`. A session may be shared between threads.

    With a `master_task`, this session replaces all earlier ones of that name, which frees what a
    trainer that died left behind. Variables are shared with other sessions, and outlive this one,
    unless it is `isolated`.
    """

    def __init__(
        self,
        cluster: Jobs | str,
        *,
        master_task: str | None = None,
        isolated: bool = False,
        timeout: float = 60.0,
    ) -> None:
        self._cluster = ClusterSession(master_task=master_task, isolated=isolated, timeout=timeout)
        try:
            self._cluster.update(cluster)
        except BaseException:
            self.close()
            raise

    @property
    def handle(self) -> str:
        """Its name on the workers, and in their journals."""
        return self._cluster.handle

    @property
    def incarnation(self) -> int:
        return self._cluster.incarnation

    def close(self) -> None:
        """Delete the session on every task that answers within a few seconds."""
        self._cluster.close()

    def update(self, cluster: Jobs | str) -> None:
        """Add tasks, drop them, or follow one to a new address. Calls that wait follow it too."""
        self._cluster.update(cluster)

    def run(self, fetches: Fetches, feeds: Feeds | None = None) -> Any:
        """Run what `fetches` need, as one step on their graph's task.

        Returns an array for a node and a list for a list. An op with no result gives None.
        """
        return run_alone(self._cluster, fetches, feeds)

    def partial_run(self, fetches: Fetches) -> PartialRun:
        """Set up a run that will be asked for all of `fetches`, over several calls."""
        return PartialRun(self._cluster, fetches)

    def step(self) -> Step:
        """Begin a step in which several tasks run graphs, and pass tensors."""
        return Step(self._cluster)

    def variable(
        self,
        name: str,
        initial: Any = None,
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        stddev: float = 0.0,
        task: str | None = None,
    ) -> Variable:
        """The variable of that name, which keeps its value if it already exists.

        A new one starts as `initial`, or has `shape` and normal values with `stddev`, which the
        worker draws. Without either, it must exist.
        """
        return open_variable(self._cluster, Graph(task), name, initial, shape, dtype, stddev)
