"""The rendezvous's rules, with no server."""

import random

import pytest

from eventstore.status import StatusError
from runtime.coordination.blame import first_cause
from runtime.coordination.decide import rounds
from runtime.coordination.state import MACHINE
from runtime.wire.pb import rendezvous_events_pb2 as pb
from runtime.wire.pb.rendezvous_pb2 import JoinRequest, LeaveRequest, NodeId, ReportRequest
from tests.coordination.support import SECOND
from tests.support.machines import PureHost


class Rendezvous(PureHost):
    """Nodes are numbers. One's host is its last digit."""

    def __init__(self, least, most):
        super().__init__(MACHINE)
        self.sizes, self.now, self.joins = {"min_nodes": least, "max_nodes": most}, SECOND, {}

    @property
    def run(self):
        return self.state.runs.open.get("r")

    def id(self, node):
        return NodeId(run="r", incarnation=node, join=self.joins.get(node, 0))

    def join(self, *nodes, **fields):
        for node in nodes:
            self.joins[node] = self.joins.get(node, 0) + 1
            names = {"name": f"n{node}", "host": f"h{node % 10}", "last_call_ms": 5000}
            request = JoinRequest(node=self.id(node), **names, **self.sizes | fields)
            self.execute(rounds.join, request, self.now)
            self.wait(0)

    def wait(self, seconds):
        self.now += seconds * SECOND
        self.execute(lambda state, _, now: rounds.advance(state.runs, "r", now), None, self.now)

    def expire(self, node):
        self.execute(lambda s, _, now: rounds.expire(s.runs, ("r", node), 15, now), None, self.now)
        self.wait(0)

    def leave(self, node, why):
        self.execute(rounds.leave, LeaveRequest(node=self.id(node), why=why))

    def report(self, node, **fields):
        ended = pb.TrainerEnded(round=self.run.round, **fields)
        self.execute(rounds.report, ReportRequest(node=self.id(node), trainer=ended))

    def ranks(self):
        assert self.run.is_running
        return [member.incarnation for member in self.events(pb.RoundOpened)[-1].members]


def test_a_round_opens_when_full_or_after_the_last_call():
    job = Rendezvous(2, 3)
    job.join(1)
    job.wait(60)
    assert "needs 2 nodes and has only 1 (n1)" in rounds.progress(job.run)
    job.join(2)
    job.wait(4)
    assert not job.run.is_running
    job.wait(1)
    assert job.ranks() == [1, 2]
    job.join(3, 4)
    assert job.run.ended.makes_room
    job.join(1, 2)
    assert job.ranks() == [1, 2, 3]
    job.wait(60)
    assert (job.run.round, job.run.waiting) == (2, {4})
    assert [event.name for event in job.events(pb.NodeJoined) if event.late] == ["n3"]


def test_survivors_keep_their_ranks_and_a_host_that_returns_gets_its_own():
    job = Rendezvous(2, 4)
    job.join(1, 2, 3, 4)
    job.expire(1)
    job.expire(2)
    job.join(3, 4, 12, 11)
    assert job.ranks() == [11, 12, 3, 4]
    job.expire(11)
    job.join(12, 3, 4)
    assert not job.run.is_running, "it waits for a replacement before it shrinks"
    job.wait(5)
    assert job.ranks() == [4, 12, 3]
    job.join(25, 4, 12, 3)
    assert job.ranks() == [25, 12, 3, 4]


def test_nodes_that_could_not_share_the_batch_stand_by():
    job = Rendezvous(1, 4)
    job.join(1, 2, 3, 4)
    job.execute(rounds.report, ReportRequest(node=job.id(1), limited={"sizes": [1, 2, 4]}))
    job.expire(2)
    job.join(1, 3, 4)
    job.wait(5)
    job.wait(60)
    assert (job.ranks(), job.run.waiting) == ([1, 3], {4})
    job.join(5, 1, 3)
    assert job.ranks() == [1, 5, 3, 4]
    job.assert_replay_agrees()


def test_nodes_that_disagree_are_refused_by_name():
    job = Rendezvous(2, 4)
    job.join(1)
    with pytest.raises(StatusError, match=r"--nnodes 2:3, but .* has --nnodes 2:4, as given on n1"):
        job.join(2, max_nodes=3)


def test_a_run_is_collected_and_a_sleeper_does_not_start_it_again():
    job = Rendezvous(2, 2)
    job.join(1, 2)
    job.leave(1, LeaveRequest.FAILED)
    job.expire(2)
    job.join(2)
    assert job.run is None
    assert rounds.place(job.state.runs, job.id(2)).closed.failed
    job.join(5, 6)
    assert job.ranks() == [5, 6]


def test_rounds_count_on_after_every_node_was_taken_for_lost():
    job = Rendezvous(1, 1)
    job.join(1, 1)
    job.expire(1)
    job.join(1, last_round=2)
    assert job.run.round == 3


def test_the_rank_that_was_killed_is_blamed_though_its_peer_was_seen_first():
    job = Rendezvous(2, 2)
    job.join(1, 2)
    job.report(1, rank=0, status=1, time=10 * SECOND, exception="RuntimeError: reset")
    job.report(2, rank=1, status=-9, time=10 * SECOND + 50_000)
    cause = first_cause(job.run.first_end, job.run.first_loss)
    assert cause.text == "rank 1 on node n2 was killed by SIGKILL"


@pytest.mark.parametrize("seed", range(8))
def test_any_comings_and_goings_keep_the_rules_and_end_in_a_round(seed):
    dice = random.Random(seed)
    least = dice.randint(1, 3)
    most = least + dice.randint(0, 2)
    job = Rendezvous(least, most)
    for number in range(150):
        node = dice.randint(1, 14)
        action = dice.choice([job.join] * 4 + [job.expire, job.wait])
        action(node)
        if number % 50 == 25:
            job.snapshot()
        if job.run is not None and job.run.is_running:
            now = job.ranks()
            assert least <= len(set(now)) == len(now) <= most
            assert sorted(n.rank for n in job.run.nodes.values() if n.HasField("rank")) == [
                *range(len(now))
            ]
    job.join(*range(21, 21 + most))
    for _ in range(2):
        job.wait(5)
        if not job.run.is_running:
            job.join(*job.run.nodes.keys() - job.run.waiting)
    assert len(job.ranks()) == most
    job.assert_replay_agrees()
