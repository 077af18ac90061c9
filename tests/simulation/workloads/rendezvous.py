"""A coordinator, with the nodes of a training job that lose trainers, go silent and come back."""

import itertools
import time
from collections import Counter, defaultdict

from eventstore.status import Code, StatusError
from runtime.cluster.spec import ClusterSpec
from runtime.coordination import Config, methods
from runtime.coordination.config import config_proto
from runtime.coordination.server.dialects import serve_coordination
from runtime.coordination.server.rendezvous import Rendezvous
from runtime.coordination.state import MACHINE
from runtime.wire.client.peer import Peer
from runtime.wire.pb import rendezvous_events_pb2 as events
from runtime.wire.pb import rendezvous_pb2 as pb
from runtime.wire.pb.coordination_events_pb2 import KeySet
from runtime.wire.pb.store_pb2 import StoreRequest
from tests.simulation.checker import DURABLE, ONCE
from tests.simulation.servers import Server
from tests.simulation.workloads.base import PATIENCE_SECONDS, Workload

STREAM, RUN = "coordinator", "job"
LEAST, MOST, NODES = 2, 3, 4
NODE_TIMEOUT_SECONDS = 2.0
ROUNDS = "a round has enough nodes, each with one rank, and follows the end of the one before"
FENCED = "a round's store holds only what its own members wrote"


def _serve(server):
    coordinator = serve_coordination(server, config_proto(Config()), ClusterSpec())
    Rendezvous(server, coordinator, NODE_TIMEOUT_SECONDS)
    return coordinator


class Rounds(Workload):
    def __init__(self, world):
        super().__init__(world)
        self._server = Server(world, STREAM, MACHINE, _serve)
        self._opened = defaultdict(list)  # By number, which can recur once the run was collected.
        self._losses, self._is_running, self._is_whole = Counter(), False, False
        self._incarnations = itertools.count(1)
        self.checker.watchers[STREAM].append(self._see)
        for index in range(NODES):
            self.client(f"node{index}", self._work, index)

    def _see(self, event, state):
        match event:
            case events.RoundOpened():
                members = [member.incarnation for member in event.members]
                is_sound = LEAST <= len(set(members)) == len(members) <= MOST
                self.require(is_sound and not self._is_running, ROUNDS, event)
                self._opened[event.round].append(members)
                self._is_running = True
            case events.RoundEnded() | events.RunCollected():
                self._is_running = False
            case KeySet():
                run = state.runs.open[RUN]
                writer = int(event.key)
                is_own = event.value == b"%d" % run.round and writer in self._opened[run.round][-1]
                self.require(is_own, FENCED, f"{event} in round {run.round}")
            case events.TrainerEnded():
                self._losses[event.pid] += 1
                self.require(self._losses[event.pid] == 1, ONCE, event)

    def _work(self, random, index):
        peer = Peer("coordinator", self._server.addresses, timeout=PATIENCE_SECONDS)
        node, last = pb.NodeId(run=RUN, incarnation=next(self._incarnations)), 0
        while not self._is_whole:
            node.join += 1
            if place := self._join(peer, node, index, last):
                last = place.round
                self._train(random, peer, node, place)
            if not self.world.is_calm and random.random() < 0.1:  # Its host dies, and reboots.
                node = pb.NodeId(run=RUN, incarnation=next(self._incarnations))

    def _join(self, peer, node, index, last):
        sizes = {"min_nodes": LEAST, "max_nodes": MOST, "last_call_ms": 500, "hold_ms": 300}
        request = pb.JoinRequest(node=node, host=f"h{index}", last_round=last, **sizes)
        while not self._is_whole:
            if (place := peer.call(methods.JOIN, request)).round:
                seats = [members[place.rank :][:1] for members in self._opened[place.round]]
                self.require([node.incarnation] in seats, DURABLE, f"{place} is not journaled")
                return place
        return None

    def _train(self, random, peer, node, place):
        """Until the round is over, or this node loses a trainer."""
        mark = {"keys": [str(node.incarnation)], "values": [b"%d" % place.round]}
        while not self._is_whole:
            try:
                peer.call(methods.CHANGE_ROUND_STORE, StoreRequest(op="SET", node=node, **mark))
                count = peer.call(methods.READ_ROUND_STORE, StoreRequest(op="COUNT", node=node))
            except StatusError as error:
                self.require(error.code is Code.ABORTED, FENCED, error)
                return
            if peer.call(methods.BEAT, pb.BeatRequest(node=node, hold_ms=300)).HasField("ended"):
                return
            if self.world.is_calm:
                self._is_whole |= count.number == MOST
            elif (luck := random.random()) < 0.15:
                ended = {"round": place.round, "status": -9, "pid": random.getrandbits(32)}
                peer.call(methods.REPORT, pb.ReportRequest(node=node, trainer=ended))
                return
            elif luck < 0.2:
                time.sleep(random.uniform(0.5, 2) * NODE_TIMEOUT_SECONDS)
