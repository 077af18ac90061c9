"""The dispatcher's decisions for stock peers, driven in any order."""

from collections import Counter
from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from runtime.data.dispatcher.decide import workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_exits import consumers_of
from runtime.data.dispatcher.decide.shared_tasks import HeardFrom, settle
from runtime.data.dispatcher.state import MACHINE
from runtime.data.tfdata import views
from runtime.data.tfdata.decide import clients, datasets, rounds, splits
from runtime.data.tfdata.decide import workers as stock_workers
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock
from tests.support.machines import PureHost

ADDRESSES = "a:1", "b:1", "c:1"
WORKERS = st.sampled_from(ADDRESSES)
SPLITS = 6


class SharedEpoch(RuleBasedStateMachine):
    """A split or shard counts as delivered only once the task that had it has completed."""

    @initialize(
        mode=st.sampled_from([stock.OFF, stock.DYNAMIC, stock.DYNAMIC, stock.FILE]),
        reissue=st.booleans(),
        coordinated=st.booleans(),
    )
    def begin(self, mode, reissue, coordinated):
        self.host = PureHost(MACHINE)
        self.mode, self.policy = mode, Policy(reissue=reissue, worker_addresses=ADDRESSES)
        self.held = {address: {} for address in ADDRESSES}  # Each worker's tasks, and their work.
        self.delivered = Counter()
        source = data.StockDataset(is_graph=True, sources=[{"step": 1, "count": SPLITS}])
        self.host.execute(datasets.register, data.DatasetDef(dataset="d", stock=source))
        self.heartbeat("a:1")
        consumers = 1 if coordinated else None
        request = stock.JobRequest(
            dataset="d", name="j", mode={"sharding": mode}, consumers=consumers
        )
        job = self.host.execute(clients.open_job, request).job
        self.client = self.decide(clients.join, stock.IterationRequest(job=job)).client

    def decide(self, decision, request):
        return self.host.execute(partial(decision, self.policy), request)

    @rule(worker=WORKERS)
    def heartbeat(self, worker):
        request = stock.WorkerHeartbeatRequest(address=worker, tasks=self.held[worker])
        self.decide(stock_workers.heartbeat, request)
        self.host.execute(settle, HeardFrom(worker=worker))
        answer = views.worker_instructions(self.host.state, request)
        for task in answer.tasks_to_delete:
            del self.held[worker][task]
        for task in answer.new_tasks:
            self.held[worker][task.task] = [task.shard] if task.shards else []

    @rule(worker=WORKERS)
    def work(self, worker):
        for task, work in self.held[worker].items():
            if self.mode == stock.DYNAMIC:
                reply = self.host.execute(splits.get_split, stock.GetSplitRequest(task=task))
                if not reply.end_of_splits:
                    work.append(int.from_bytes(reply.split.tensor_content, "little"))
                    continue
            if task in self.host.state.tasks:
                self.delivered.update(work)
            updates = [{"task": 10**6, "completed": True}, {"task": task, "completed": True}]
            self.host.execute(
                stock_workers.update, stock.WorkerUpdateRequest(address=worker, updates=updates)
            )

    @rule(worker=WORKERS)
    def restart(self, worker):
        self.held[worker].clear()

    @rule(worker=WORKERS)
    def go_silent(self, worker):
        self.decide(workers.lose, worker)

    @rule(at=st.integers(0, 5), blocked=st.booleans())
    def client_heartbeat(self, at, blocked):
        request = stock.ClientHeartbeatRequest(
            client=self.client, current_round=at, blocked_round=at + 1 if blocked else None
        )
        self.host.execute(settle, HeardFrom(client=self.client))
        self.host.execute(rounds.negotiate, request)
        self.told = views.client_instructions(self.host.state, self.client)

    @rule(task=st.integers(1, 4))
    def give_up_a_task(self, task):
        if consumers_of(self.host.state, task):
            self.decide(rounds.remove, task)

    @rule()
    def snapshot(self):
        self.host.snapshot()

    @invariant()
    def live_state_replay_and_snapshot_plus_tail_agree(self):
        self.host.assert_replay_agrees()

    def teardown(self):
        """With one good worker the epoch ends, and all is delivered once or known to be dropped."""
        for worker in ADDRESSES[1:]:
            for task in [t.task for t in self.host.state.tasks.values() if t.worker == worker]:
                self.give_up_a_task(task)
            self.go_silent(worker)
        for _ in range(4 * SPLITS):
            self.heartbeat("a:1")
            self.work("a:1")
        self.client_heartbeat(0, blocked=False)
        assert self.told.finished
        for event in self.host.events(pb.SplitsOrphaned):
            if not event.reissued:
                assert not self.policy.reissue
                self.delivered.update(n for r in event.splits for n in range(r.start, r.stop))
                self.delivered.update([event.shard] * event.HasField("shard"))
        due = {stock.OFF: 0, stock.DYNAMIC: SPLITS, stock.FILE: len(ADDRESSES)}[self.mode]
        assert self.delivered == Counter(range(due))


TestSharedEpoch = SharedEpoch.TestCase
TestSharedEpoch.settings = settings(stateful_step_count=25, max_examples=120)
