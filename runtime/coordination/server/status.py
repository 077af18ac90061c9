"""The coordinator's part of a server's status."""

import itertools
from collections import Counter

from runtime.coordination.blame import first_cause
from runtime.coordination.decide.rounds import progress
from runtime.coordination.state import State
from runtime.wire.pb import status_pb2 as pb
from runtime.wire.pb.coordination_events_pb2 import Task

NAMED_LATECOMERS = 64


def describe(state: State, waiting_calls: int, now: int) -> pb.Status:
    attempt = state.attempt
    phases: Counter[int] = Counter(task.phase for task in attempt.tasks.values())
    mine = pb.Coordinator(
        attempt=attempt.opened.number,
        attempt_id=attempt.opened.id,
        tasks={name.lower(): phases[phase] for name, phase in Task.Phase.items()},
        failure=attempt.failure.message if attempt.failure else "",
        key_count=len(attempt.keys.values),
        waiting_calls=waiting_calls,
        barrier_count=len(attempt.open_barriers),
    )
    for name, barrier in attempt.open_barriers.items():
        members = barrier.round.members or attempt.tasks
        missing = (task for task in members if task not in barrier.arrived)
        left = (barrier.round.deadline - now) / 1e6
        mine.barriers.add(
            name=name,
            round=barrier.round.counter,
            arrived=len(barrier.arrived),
            members=len(members),
            waiting_for=itertools.islice(missing, NAMED_LATECOMERS),
            waited_seconds=max(0, barrier.round.timeout_ms / 1000 - left),
            seconds_left=max(0, left),
        )
    for name, run in state.runs.open.items():
        cause = first_cause(run.first_end, run.first_loss)
        mine.runs.add(
            id=name,
            round=run.round,
            min_nodes=run.opened.min_nodes,
            max_nodes=run.opened.max_nodes,
            nodes=len(run.nodes) - len(run.waiting),
            waiting_nodes=len(run.waiting),
            key_count=len(run.keys.values),
            state=progress(run),
            last_failure=f"in round {cause.round}, {cause.text}" if cause else "",
        )
    return pb.Status(coordinator=mine)
