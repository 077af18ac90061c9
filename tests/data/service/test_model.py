"""The dispatcher's and the data workers' real decisions, driven together in any order."""

import contextlib
import itertools
from collections import Counter
from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from eventstore.journal_pb2 import Stamp
from eventstore.status import StatusError
from runtime.data.dispatcher import state as dispatcher_state
from runtime.data.dispatcher.decide import iterations, readers, workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.worker import decide
from runtime.data.worker import state as worker_state
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.support.machines import PureHost

WORKERS = st.sampled_from("ab")
PICK = st.integers(0, 7)


def pick(table, number):
    return sorted(table)[number % len(table)]


class DataService(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.dispatcher = PureHost(dispatcher_state.MACHINE)
        self.workers = {name: PureHost(worker_state.MACHINE) for name in "ab"}
        self.keys = itertools.count(1)
        self.requests = []
        self.heartbeat("a", lost=False)
        self.open_reader("j", 0, 1, "d")

    @property
    def state(self):
        return self.dispatcher.state

    def send(self, decision, request):
        self.requests.append((decision, request))
        with contextlib.suppress(StatusError):
            return self.dispatcher.execute(decision, request)

    def stamp(self):
        return Stamp(identity="identity", position=len(self.dispatcher.records))

    @rule(name=WORKERS, lost=st.booleans())
    def heartbeat(self, name, lost):
        info = data.WorkerInfo(worker=name, name=name, address="h:1", transfer_address="h:1")
        sent = decide.heartbeat(self.workers[name].state, info)
        self.send(partial(workers.heartbeat, Policy()), sent)
        answer = workers.instructions(self.state, sent)
        if not lost:
            exchange = decide.Exchange(sent, answer, self.stamp())
            self.workers[name].execute(decide.reconcile, exchange)

    @precondition(lambda self: self.state.tasks)
    @rule(number=PICK)
    def push(self, number):
        task = self.state.tasks[pick(self.state.tasks, number)]
        request = data.ProcessTaskRequest(task=task, stamp=self.stamp())
        self.workers[task.worker].execute(decide.process_task, request)

    @rule(name=WORKERS)
    def lose_worker(self, name):
        self.dispatcher.execute(partial(workers.lose, Policy()), name)

    @rule(job=st.sampled_from("jk"), rank=st.integers(0, 1), size=st.integers(1, 2), d=WORKERS)
    def open_reader(self, job, rank, size, d):
        info = data.ReaderInfo(job=job, rank=rank, key=next(self.keys), dataset=d)
        request = data.OpenReaderRequest(
            info=info, world_size=size, definition=data.DatasetDef(dataset=d)
        )
        if reply := self.send(readers.open_reader, request):
            self.open_iteration(sorted(self.state.readers).index(reply.reader))

    @precondition(lambda self: self.state.readers)
    @rule(number=PICK)
    def open_iteration(self, number):
        reader = pick(self.state.readers, number)
        request = data.OpenIterationRequest(reader=reader, number=next(self.keys))
        self.send(iterations.open_iteration, request)
        self.advance(len(self.state.iterations) - 1, 2, 0, [])

    @precondition(lambda self: self.state.iterations)
    @rule(number=PICK, new=st.integers(0, 3), done=st.integers(0, 2), avoid=st.lists(WORKERS))
    def advance(self, number, new, done, avoid):
        key = pick(self.state.iterations, number)
        iteration = self.state.iterations[key]
        runs = sorted(iteration.runs)
        wanted = [*runs[done:], *range(iteration.last_run + 1, iteration.last_run + 1 + new)]
        request = data.AdvanceRequest(
            iteration=key,
            wanted=[{"run": run} for run in wanted],
            received=[{"run": run} for run in runs[:done]],
            unreachable_workers=avoid,
        )
        placements = self.send(iterations.advance, request).placements
        assert [placed.run for placed in placements] == (wanted if self.state.workers else [])
        for placed in placements:
            assert self.state.tasks[placed.task].worker == placed.worker
            assert placed.worker not in avoid or set(self.state.workers) <= set(avoid)

    @precondition(lambda self: self.state.iterations)
    @rule(number=PICK, outcome=st.sampled_from([data.OUTCOME_FINISHED, data.OUTCOME_STOPPED]))
    def close_iteration(self, number, outcome):
        key = pick(self.state.iterations, number)
        self.send(
            iterations.close_iteration, data.CloseIterationRequest(iteration=key, outcome=outcome)
        )

    @precondition(lambda self: self.state.readers)
    @rule(number=PICK, action=st.sampled_from(["commit", "report", "close"]))
    def act_as_reader(self, number, action):
        reader = pick(self.state.readers, number)
        if action == "commit":
            self.send(readers.commit, data.CommitRequest(reader=reader, state="{}"))
        elif action == "report":
            report = data.ReportRequest(reader=reader, sequence=next(self.keys), marks=[{}])
            self.send(readers.report, report)
        else:
            self.send(readers.close_reader, data.CloseReaderRequest(reader=reader))

    @rule(number=st.integers(0, 100))
    def repeat_an_old_request(self, number):
        self.send(*self.requests[number % len(self.requests)])

    @rule()
    def snapshot(self):
        for host in (self.dispatcher, *self.workers.values()):
            host.snapshot()

    @invariant()
    def live_state_replay_and_snapshot_plus_tail_agree(self):
        for host in (self.dispatcher, *self.workers.values()):
            host.assert_replay_agrees()

    @invariant()
    def nothing_counts_twice(self):
        def once(kind, key):
            return max(Counter(map(key, self.dispatcher.events(kind))).values(), default=1) == 1

        assert once(pb.TaskCreated, lambda event: event.task.task)
        assert once(pb.TaskCompleted | pb.TaskRetired, lambda event: event.task)
        assert once(pb.SplitsReceived, lambda event: (event.iteration, event.run))
        assert once(pb.BatchesRead, lambda event: (event.reader, event.sequence))

    @invariant()
    def only_datasets_in_use_are_kept(self):
        assert set(self.state.datasets) == {r.info.dataset for r in self.state.readers.values()}

    def teardown(self):
        """Once messages get through, both sides agree and every due completion has counted."""
        due = sum(task.acknowledged for task in self.state.tasks.values())
        expected = self.state.tasks_completed + due
        for name, host in self.workers.items():
            for _ in range(3):
                self.heartbeat(name, lost=False)
            assert set(host.state.running) == self.state.workers[name].tasks
            assert not host.state.unreported
        assert self.state.tasks_completed == expected


TestDataService = DataService.TestCase
TestDataService.settings = settings(stateful_step_count=30)
