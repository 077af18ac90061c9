"""What the dispatcher knows, and how each event changes it.

A job has a seat for each rank and replica, and a reader (one loader) sits in each. A reader has
one iteration open at a time: one pass over its plan. It asks for that plan in runs of splits, and
each run is assigned to a task, which is that iteration on one worker.

When the reader has everything, its tasks are acknowledged. Each stays until its worker reports it
completed. A run whose task was retired keeps pointing at it until the run is assigned again.

Stock clients use the same tables. Each is a reader, and all that ask for one repetition of a job
share one iteration. That has a task on each worker which can run its dataset, and those draw
their own splits. What only such an iteration needs is in its `sharing`.
"""

from runtime.data.dispatcher.state import events, sharing_events
from runtime.data.dispatcher.state.machine import MACHINE
from runtime.data.dispatcher.state.model import Iteration, Job, State, Worker

__all__ = ["MACHINE", "Iteration", "Job", "State", "Worker", "events", "sharing_events"]
