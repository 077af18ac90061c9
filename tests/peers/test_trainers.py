"""Real PyTorch and JAX programs on the loader."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.data import DataCluster
from tests.support.servers import free_address

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(*arguments):
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)


def last_lines(*commands):
    """Run programs side by side, and return the last line that each printed."""
    with ExitStack() as stack:
        processes = [stack.enter_context(start(*command)) for command in commands]
        for process in processes:
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [output.splitlines()[-1] for output in outputs]


def test_weights_are_bit_for_bit_those_of_an_undisturbed_run(servers, sqlite_journal, tmp_path):
    example = EXAMPLES / "train_torch.py", "--epochs", 30
    (undisturbed,) = last_lines(example)
    assert undisturbed.startswith("weights ")

    cluster = DataCluster(servers, sqlite_journal, workers=2)
    options = "--dispatcher", cluster.dispatcher.address, "--checkpoint", tmp_path / "digits.pt"
    faults = [
        (60, lambda trainer: cluster.workers[0].launch()),
        (160, lambda trainer: cluster.dispatcher.launch()),
        (280, lambda trainer: trainer.kill()),
        (380, lambda trainer: cluster.add_workers(2)),
        (480, lambda trainer: [worker.kill() for worker in cluster.workers[:3]]),
        (580, lambda trainer: (cluster.dispatcher.launch(), trainer.kill())),
    ]
    lines, statuses = [], []
    while 0 not in statuses:
        with start(*example, *options) as trainer:
            for line in trainer.stdout:
                lines.append(line.strip())
                if faults and line.startswith("step") and int(line.split()[1]) >= faults[0][0]:
                    trainer.send_signal(signal.SIGSTOP)  # So that the fault falls in the run.
                    faults.pop(0)[1](trainer)
                    trainer.send_signal(signal.SIGCONT)
        statuses.append(trainer.returncode)
        assert statuses[-1] in (0, -signal.SIGKILL)
    assert (statuses, faults) == ([-signal.SIGKILL, -signal.SIGKILL, 0], [])
    assert sum(line.startswith("resuming") for line in lines) == 2
    assert float(lines[-2].removeprefix("accuracy")) > 0.88
    assert lines[-1] == undisturbed


def test_the_jax_example_learns_from_the_same_dataset():
    (line,) = last_lines([EXAMPLES / "train_jax.py"])
    assert float(line.removeprefix("accuracy")) > 0.88


def test_ddp_resumes_from_a_distributed_checkpoint_on_fewer_ranks(
    servers, sqlite_journal, tmp_path
):
    cluster = DataCluster(servers, sqlite_journal, workers=1)
    trainer = Path(__file__).with_name("ddp_trainer.py"), cluster.dispatcher.address, tmp_path
    seen = []
    for size, phase, each in [(3, "save", 20), (2, "resume", 80)]:
        lines = last_lines(*([*trainer, rank, size, phase] for rank in range(size)))
        assert [len(json.loads(line)) for line in lines] == [each] * size
        seen += [x for line in lines for x in json.loads(line)]
    assert len(set(seen)) == len(seen) == 220  # Of 227: the two short batches were dropped.


JAX_RANK = """
import sys, jax
from runtime.data import Dataset, Loader

dispatcher, coordinator, process = sys.argv[1:]
jax.distributed.initialize(
    coordinator, 2, int(process), coordinator_bind_address=coordinator,
    cluster_detection_method="deactivate",
)
with Loader(Dataset.range(6), batch_size=None, dispatcher=dispatcher) as loader:
    print(list(loader))
"""


def test_ranks_come_from_jax(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, workers=1)
    program = "-c", JAX_RANK, cluster.dispatcher.address, free_address()
    assert last_lines([*program, 0], [*program, 1]) == ["[0, 1, 2]", "[3, 4, 5]"]
