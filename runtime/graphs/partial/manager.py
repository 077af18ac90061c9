"""PartialRunMgr: brings together the two ends of each partial run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from eventstore.status import StatusError
from runtime.errors import invalid
from runtime.graphs.cancellation import Cancellation

Done = Callable[[StatusError | None], object]


@dataclass
class _PartialRun:
    cancellation: Cancellation = field(default_factory=Cancellation)
    executor_is_done: bool = False
    done: Done | None = None  # The last call's, once it has come.
    error: StatusError | None = None


class PartialRunMgr:
    """A partial run's executor outlives each call, and its last call must wait for that executor.

    Either may end first. Safe to share between threads, and callbacks run outside its lock.
    """

    def __init__(self) -> None:
        self._runs: dict[int, _PartialRun] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._runs)

    def find_or_create(self, step_id: int) -> tuple[Cancellation, bool]:
        """The run's cancellation handle, and whether the run is new."""
        with self._lock:
            is_new = step_id not in self._runs
            if is_new:
                self._runs[step_id] = _PartialRun()
            return self._runs[step_id].cancellation, is_new

    def executor_done(self, step_id: int, error: StatusError | None = None) -> None:
        with self._lock:
            run = self._runs.get(step_id)
            if run is None or run.executor_is_done:
                return
            run.executor_is_done, run.error = True, error or run.error
            if run.done is None:
                return
            del self._runs[step_id]
        run.done(run.error)

    def partial_run_done(self, step_id: int, done: Done, error: StatusError | None = None) -> None:
        """The last call has ended. `done` is called once, when the executor has too.

        It gets the executor's error if there is one, and otherwise this call's.
        """
        with self._lock:
            run = self._runs.get(step_id)
            if run is None or run.done is not None:
                message = f"partial run {step_id} is not open, or has already had its last call."
                error = invalid(message)
            else:
                run.done = done
                run.error = error = run.error or error
                if not run.executor_is_done:
                    return
                del self._runs[step_id]
        done(error)

    def abandon(self, step_id: int, error: StatusError) -> None:
        """Cancel a run and free it, whichever of its ends is still to come."""
        with self._lock:
            run = self._runs.pop(step_id, None)
        if run is not None:
            run.cancellation.cancel(error)
            if run.done is not None:
                run.done(error)
