"""A dispatcher and its data workers, with readers that make a loader's calls."""

import time
from collections import Counter
from functools import partial

from runtime.data import methods
from runtime.data.dispatcher import state as dispatcher_state
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.pools.decide import Scaling, Use, rescale
from runtime.data.tfdata.dispatcher import DispatcherWithTfData
from runtime.data.worker import state as worker_state
from runtime.data.worker.service import DataWorker
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as worker_events
from runtime.wire.pb import dispatcher_events_pb2 as events
from tests.simulation.checker import DURABLE, ONCE
from tests.simulation.servers import Server
from tests.simulation.workloads.base import PATIENCE_SECONDS, Workload

STREAM = "dispatcher"
WORKERS = ["data-worker/pool/0", "data-worker/pool/1"]
RANKS = 2
COUNTED = "each task, run and report counts once"
DRAINED = "a worker that is leaving gets no run while another stays"
CAUSED = "a server hears only of what its peer has committed"


class DataService(Workload):
    def __init__(self, world):
        super().__init__(world)
        policy = Policy(worker_timeout=3)
        self._dispatcher = Server(
            world,
            STREAM,
            dispatcher_state.MACHINE,
            lambda server: DispatcherWithTfData(server, policy),
        )
        self._seen = Counter()
        self._received = set()
        self._committed = dict.fromkeys(range(RANKS), -1)
        self.checker.watchers[STREAM].append(self._see_dispatcher)
        for stream in WORKERS:
            serve = partial(
                DataWorker, dispatcher=self._dispatcher.addresses, token="", transfer=None
            )
            Server(world, stream, worker_state.MACHINE, serve)
            self.checker.watchers[stream].append(self._see_worker)
        for rank in range(RANKS):
            self.client(f"reader{rank}", self._read, rank)
        self._sizes, self._decided = [0], [0]
        self.client("pool", self._scale)

    def unfinished(self):
        if busy := super().unfinished():
            return busy
        left = [f"task {task} is open" for task in self.checker.state(STREAM).tasks]
        for stream in WORKERS:
            if stream not in self.checker.histories:
                left.append(f"{stream} never started")
            elif (state := self.checker.state(stream)).running or state.unreported:
                left.append(f"{stream} has {[*state.running]}, and owes {state.unreported}")
        return left

    def conclude(self):
        journaled = {key[1:] for key in self._seen if key[0] == "received"}
        self.require(journaled == self._received, COUNTED, journaled ^ self._received)
        self.require(self._sizes == self._decided, ONCE, f"{self._sizes} for {self._decided}")

    def _once(self, *key):
        self._seen[key] += 1
        self.require(self._seen[key] == 1, COUNTED, f"{key} came twice")

    def _after(self, *key):
        self.require(key in self._seen, CAUSED, f"{key} is in no journal")

    def _see_dispatcher(self, event, state):
        match event:
            case events.TaskCreated():
                self._once("created", event.task.task)
            case events.TaskAcknowledged():
                self._once("acknowledged", event.task)
            case events.TaskCompleted():
                self._once("ended", event.task)
                self._after("finished", event.task)
            case events.TaskRetired():
                self._once("ended", event.task)
            case events.SplitsReceived():
                self._once("received", event.iteration, event.run)
            case events.SplitsAssigned():
                chosen = state.workers[state.tasks[event.task].worker]
                have_all_left = all(worker.is_leaving for worker in state.workers.values())
                self.require(have_all_left or not chosen.is_leaving, DRAINED, chosen.info.name)
            case events.PoolResized():
                self._sizes.append(event.size)
            case events.BatchesRead():
                self._once("reported", event.reader, event.sequence)
            case events.PositionCommitted():
                before, self._committed[event.rank] = self._committed[event.rank], int(event.state)
                self.require(int(event.state) > before, ONCE, f"{event.state} follows {before}")

    def _see_worker(self, event, state):
        match event:
            case worker_events.TaskAccepted():
                self._after("created", event.task.task)
            case worker_events.TaskFinished():
                self._once("finished", event.task)
                self._after("acknowledged", event.task)
            case worker_events.CompletionReported():
                self._after("ended", event.task)

    def _scale(self, random):
        """On made-up use. Each tick stands for ten seconds, so that it grows and shrinks."""
        peer = Peer("dispatcher", self._dispatcher.addresses, timeout=PATIENCE_SECONDS)
        scaling = Scaling(1, len(WORKERS), len(WORKERS), serving=len(WORKERS))
        for _ in self.rounds(random):
            waited = 5.0 * (random.random() < 0.2)
            use = Use(10, 10, waited, 10.0 * scaling.size * bool(waited))
            scaling = rescale(scaling._replace(serving=scaling.size), use, scaling.size)
            self._decided += [scaling.size] * (scaling.size != self._decided[-1])
            request = data.RescaleRequest(
                pool="pool",
                size=scaling.size,
                reason=scaling.reason,
                leaving=WORKERS[scaling.size :],
            )
            peer.call(methods.RESCALE, request)

    def _read(self, random, rank):
        peer = Peer("dispatcher", self._dispatcher.addresses, timeout=PATIENCE_SECONDS)
        opening = data.OpenReaderRequest(
            info=data.ReaderInfo(job="train", rank=rank, key=rank + 1, dataset="d"),
            world_size=RANKS,
            definition=data.DatasetDef(dataset="d"),
        )
        reader = peer.call(methods.OPEN_READER, opening).reader
        for number in self.rounds(random):
            request = data.OpenIterationRequest(reader=reader, number=number + 1, key=number + 1)
            iteration = peer.call(methods.OPEN_ITERATION, request).iteration
            self._fetch(random, peer, iteration)
            report = data.ReportRequest(reader=reader, sequence=number + 1, marks=[{}])
            peer.call(methods.REPORT, report)
            peer.call(methods.COMMIT, data.CommitRequest(reader=reader, state=str(number)))
            self.require(self._committed[rank] == number, DURABLE, f"commit {number} is missing")
            outcome = data.OUTCOME_FINISHED if random.random() < 0.8 else data.OUTCOME_STOPPED
            closing = data.CloseIterationRequest(iteration=iteration, outcome=outcome)
            peer.call(methods.CLOSE_ITERATION, closing)

    def _fetch(self, random, peer, iteration):
        """No element moves: a run counts as received some time after it was placed."""
        wanted, received = list(range(1, random.randint(2, 5))), []
        while wanted or received:
            request = data.AdvanceRequest(
                iteration=iteration,
                wanted=[{"run": run} for run in wanted],
                received=[{"run": run} for run in received],
            )
            placements = peer.call(methods.ADVANCE, request).placements
            for placed in placements:
                self._after("created", placed.task)
            self._received.update((iteration, run) for run in received)
            time.sleep(random.uniform(0, 0.2))
            received = [placed.run for placed in placements if random.random() < 0.7]
            wanted = [run for run in wanted if run not in received]
