"""What the journal says of a `Job` that lost ranks, against what its trainers saw and timed."""

import socket
import time

import numpy as np
import pytest

from runtime.replay import Journal
from tests.support.commands import perdure
from tests.support.torchrun import launcher
from tests.training.test_job import assert_batches_come_back, start

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:rank . left no mark")]

LAST = 17
FAULTS = {
    "forward 1 3": "SIGKILL",  # The others take the step's batches again.
    "end 0 6": "SIGKILL",  # The others finish the step, which this rank never marks.
    "committed 2 9": "reset",  # It is given the step's result, and does not finish it itself.
    "backward 2 13": "SIGSTOP",
    f"forward 1 {LAST}": "raise",  # No rank finishes this one.
}


@pytest.fixture(scope="module")
def incident(tmp_path_factory, confined):
    """The journal, when the job was launched, and the launch."""
    folder, launched = tmp_path_factory.mktemp("incident"), time.time()
    with launcher(folder) as launch:
        flags = "--journal=run.db", "--rdzv-id=r", "--spares=1"
        settings = {"steps": LAST + 1, "faults": FAULTS, "pause": 0.5, "job": {"timeout": 3}}
        run = start(launch, *flags, **settings).finish(1)
        return folder / "run.db", launched, run


def test_batch_of_gives_what_each_rank_had_in_each_step(incident):
    path, _, run = incident
    assert assert_batches_come_back(path, run) == 3 * (LAST + 1)


def test_goodput_names_each_loss_and_its_cost(incident):
    path, launched, run = incident
    firsts = {(row["began"], row["rank"]): row["time"] for row in reversed(run.said("began"))}
    began = [max(firsts[step, rank] for rank in range(3)) for step in range(LAST + 1)]
    lengths, struck = np.diff(began), [3, 6, 9, 13]
    calm = np.delete(lengths, struck)
    costs = lengths[struck] - np.median(calm)
    with Journal(path) as journal:
        (found,) = journal.goodput()
    assert found.job == "r"
    node, host = f"{socket.gethostname()}:{run.pid}", [socket.gethostname()]
    assert [each.cause for each in found.interruptions] == [
        f"Rank 1 on node {node} was killed by SIGKILL in step 3.",
        f"Rank 0 on node {node} was killed by SIGKILL in step 6.",
        f"Round 3 ended, since node {node} had a collective fail: as if the last message had never "
        "come.",
        f"Rank 2 on node {node} was silent for 3 s in step 13.",
    ]
    blamed = [(each.ranks, each.hosts, each.batches_repeated) for each in found.interruptions]
    assert blamed == [([1], host, 2), ([0], host, 0), ([], [], 0), ([2], host, 2)]
    assert [each.seconds for each in found.interruptions] == pytest.approx(costs, abs=calm.max())
    start, whole = found.start.timestamp(), sum(found.seconds.values())
    assert launched < start
    assert found.shares["start_up"] == pytest.approx((began[0] - start) / whole, abs=0.05)
    lost = found.shares["recovery"] + found.shares["repeated"]
    assert lost == pytest.approx(costs.sum() / whole, abs=0.05)
    assert "killed by SIGKILL in step 6" in perdure("replay", "goodput", path).stdout
