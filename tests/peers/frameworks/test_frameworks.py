import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.peers.frameworks.programs import dataset
from tests.support.servers import free_address

ROOT = Path(__file__).parents[3]
FRAMEWORKS = ["lightning", "trainer", "accelerate"]

SHARDED_AGAIN = """
import accelerate, torch
from runtime.data import Dataset, Loader

class Wrapped(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from Loader(Dataset.range(64), batch_size=None, fork=True)

accelerator = accelerate.Accelerator(
    cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(dispatch_batches=False)
)
try:
    list(accelerator.prepare(torch.utils.data.DataLoader(Wrapped(), 4)))
except ValueError as error:
    assert "Accelerate (IterableDatasetShard) would share that among the 2 ranks" in str(error)
else:
    raise SystemExit("it trained on half the data")
"""


def launch(ranks, *arguments, **variables):
    """As torchrun would. Returns each rank's exit status."""
    host, port = free_address().split(":")
    shared = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **variables}
    if ranks > 1:
        shared |= {"MASTER_ADDR": host, "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "test"}
        shared |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0}
    with ExitStack() as stack:
        processes = []
        for rank in range(ranks):
            own = {"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {}
            env = os.environ | {name: str(value) for name, value in (shared | own).items()}
            command = [sys.executable, *map(str, arguments)]
            processes.append(stack.enter_context(subprocess.Popen(command, env=env, cwd=ROOT)))
            stack.callback(processes[-1].kill)
        return [process.wait(500) for process in processes]


def train(ranks, framework, folder, mode, *kinds, **variables):
    program = "-m", "tests.peers.frameworks.programs"
    return launch(ranks, *program, framework, folder, mode, *kinds, **variables)


def results(folder, mode, rank):
    return json.loads((folder / f"{mode}-{rank}.json").read_text())


def assert_goes_on(calm, resumed, name):
    assert resumed["seen"] == calm["seen"][len(calm["seen"]) - len(resumed["seen"]) :], name
    assert resumed["weight"] == calm["weight"], name


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_run_resumed_from_any_checkpoint_ends_as_the_calm_one(tmp_path, framework, ranks):
    kinds = ["known", "repeat", "packed"] + ["unknown"] * (ranks == 1 and framework != "trainer")
    assert train(ranks, framework, tmp_path / "calm", "all", *kinds) == [0] * ranks
    by_rank = [results(tmp_path / "calm", "all", rank) for rank in range(ranks)]
    for own in by_rank:
        for kind, runs in own.items():
            assert len(runs) > 5
            for name, resumed in runs.items():
                assert_goes_on(runs["calm"], resumed, (kind, name))
    epochs = [[own["known"]["calm"]["seen"][5 * e :][:5] for own in by_rank] for e in range(3)]
    for epoch in epochs:
        assert {x for own in epoch for batch in own for x in batch} == set(range(16 * ranks + 1))
    assert epochs[0] != epochs[1]

    if ranks == 2:
        statuses = train(ranks, framework, tmp_path / "killed", "all", "known", KILL_AT=9)
        assert -signal.SIGKILL in statuses
        assert train(ranks, framework, tmp_path / "killed", "resume", "known") == [0] * ranks
        for rank, own in enumerate(by_rank):
            (resumed,) = results(tmp_path / "killed", "resume", rank)["known"].values()
            assert len(resumed["seen"]) == 8
            assert_goes_on(own["known"]["calm"], resumed, "killed")


def test_lightning_gets_a_new_epoch_after_a_short_one_and_from_a_new_loader(tmp_path):
    assert train(1, "lightning", tmp_path, "all", "limited", "reloaded") == [0]
    for kind, runs in results(tmp_path, "all", 0).items():
        batches = 4 if kind == "limited" else 5
        seen = runs["calm"]["seen"]
        assert len(seen) == 3 * batches
        for epoch in range(3):
            first = itertools.islice(dataset(kind).iterate(epoch=epoch), 4)
            assert seen[epoch * batches] == [row["x"].item() for row in first]
        for name, resumed in runs.items():
            assert_goes_on(runs["calm"], resumed, (kind, name))


def test_a_loader_that_is_sharded_again_says_so():
    assert launch(2, "-c", SHARDED_AGAIN) == [0, 0]


def test_no_framework_is_imported_unasked():
    program = "import sys\nfrom runtime.data.huggingface import prepare\n"
    program += "assert not {'torch', 'accelerate', 'transformers', 'pyarrow'} & sys.modules.keys()"
    assert launch(1, "-c", program) == [0]
