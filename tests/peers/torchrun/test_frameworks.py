"""PyTorch's own libraries and those on top of it, unchanged, on two nodes of stock torchrun."""

import sys
from pathlib import Path

import pytest
import torch

from runtime.wire.pb.rendezvous_events_pb2 import RoundOpened
from tests.peers.torchrun import frameworks
from tests.support.coordination import events
from tests.support.torchrun import STOCK

SCRIPT = Path(frameworks.__file__)


def assert_trained_together(nodes):
    model = frameworks.build()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        sum(model(torch.full((2, 4), value)).sum() / 2 for value in (1.0, 2.0)).backward()
        optimizer.step()
    expected = torch.cat([p.detach().flatten() for p in model.parameters()]).tolist()
    for node in nodes:
        assert (said := node.finish().said("weights", world=2))
        assert all(row["weights"] == pytest.approx(expected, abs=1e-5) for row in said)


@pytest.mark.parametrize("scene", ["ddp", "fsdp_with_checkpoints", "lightning"])
def test_under_torchrun(servers, sqlite_journal, launch, scene):
    address = servers("coordinator", sqlite_journal).start().address
    command = *STOCK, f"--rdzv-endpoint={address}", "--nnodes=2", SCRIPT, scene
    assert_trained_together([launch(*command), launch(*command)])


def test_under_accelerate_launch(servers, sqlite_journal, launch):
    # Its first machine refuses a port that is in use on localhost.
    server = servers("coordinator", sqlite_journal, listen="127.0.0.2:0").start()
    host, port = server.address.split(":")
    # Only its --multi_gpu goes through torchrun's agent. The script itself asks for the CPU.
    command = (
        *(sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"),
        *("--rdzv_backend=perdure", f"--main_process_ip={host}", f"--main_process_port={port}"),
        *("--num_machines=2", "--num_processes=2"),
    )
    nodes = [launch(*command, f"--machine_rank={n}", SCRIPT, "accelerate") for n in range(2)]
    assert_trained_together(nodes)
    assert len(events(sqlite_journal, RoundOpened)) == 1
