"""A `Job` under real faults, beside plain DDP."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from runtime.data import Dataset
from runtime.replay import Journal
from runtime.wire.pb.rendezvous_events_pb2 import TrainingResumed
from tests.support.commands import perdure
from tests.support.coordination import events
from tests.support.marks import slow
from tests.support.torchrun import OURS, STOCK, launcher, runs_in
from tests.support.waiting import wait_until

SCRIPT = Path(__file__).with_name("job_script.py")
ROWS = np.random.default_rng(0).random((72, 5), np.float32)
DATASET = Dataset.from_indexable(ROWS).shuffle(seed=3)  # As in the script.


def start(launch, *flags, ranks=3, agent=OURS, **settings):
    return launch(*agent, f"--nproc-per-node={ranks}", *flags, SCRIPT, json.dumps(settings))


def weights(*runs):
    rows = [row for run in runs for row in run.finish().said("weights")]
    return {row["rank"]: row["weights"] for row in rows}


def pids(run, rank):
    return list(dict.fromkeys(row["pid"] for row in run.said("step", rank=rank)))


def story(journal):
    with Journal(journal) as reader:
        return "\n".join(reader.story("run:r").summary)


def assert_batches_come_back(path, *runs):
    """Those of each rank's last try at each step."""
    rows = sorted((row for run in runs for row in run.said("began")), key=lambda row: row["time"])
    had = {(row["rank"], row["began"]): row["batches"] for row in rows}
    with Journal(path) as journal:
        for (rank, step), batches in had.items():
            found = journal.batch_of(DATASET, step=step, rank=rank)
            assert [each.tolist() for each in found] == batches, (rank, step)
    return len(had)


@pytest.fixture(scope="module")
def calm(tmp_path_factory, confined):
    """Each rank's weights and buffers, from plain DDP."""
    with launcher(tmp_path_factory.mktemp("calm")) as launch:
        return weights(start(launch, plain=True))


@pytest.fixture
def journaled(sqlite_journal):
    return f"--journal={sqlite_journal}", "--rdzv-id=r"


def test_ranks_are_replaced_in_place_and_end_as_plain_ddp_does(
    launch, calm, journaled, sqlite_journal
):
    faults = {
        "forward 0 1": "SIGKILL",  # Just as DDP would settle its buckets.
        "end 1 4": "SIGKILL",  # In a step that the scaler skips, with the others past their update.
        "committed 2 7": "reset",  # Left a step behind.
        "stepped 0 7": "SIGKILL",  # Between the two optimizers.
    }
    run = start(launch, *journaled, "--spares=1", faults=faults)
    assert weights(run) == calm
    assert [len(pids(run, rank)) for rank in range(3)] == [3, 2, 1]
    assert [row["step"] for row in run.said("step", rank=1)] == [*range(12)]
    assert [row["epoch"] for row in run.said("step", rank=1)] == [n // 3 for n in range(12)]
    assert "Traceback" not in run.log
    assert "random numbers" not in run.log
    told = story(sqlite_journal)
    assert "was killed by SIGKILL in step 1." in told
    assert "at step 8 on 3 ranks, from the survivors' memory, with 2 processes kept" in told
    assert perdure("replay", "batch", sqlite_journal, "--step=9").returncode == 0


@pytest.mark.slow
def test_harder_faults(launch, calm):
    faults = {
        "backward 0 0": "SIGKILL",
        "backward 1 0": "SIGKILL",
        "gathered 2 0": "reset",
        "stepped 1 2": "reset",  # Its state is half changed.
        "forward 1 5": "SIGKILL",
        "gathered 2 5": "SIGKILL",  # During the recovery.
        "evaluating 0 6": "SIGKILL",
        "forward 2 8": "hang",
        "forward 1 10": "SIGSTOP",
        "backward 0 11": "dawdle",
        "after 0 last": "SIGKILL",
    }
    run = start(launch, faults=faults, job={"timeout": 3, "step_timeout": 15})
    assert weights(run) == calm
    assert "going back" not in run.log
    assert "going on at step 11" not in run.log


@pytest.mark.slow
def test_a_compiled_model_ends_as_in_plain_ddp(launch):
    same = {"compiled": True, "ddp": {"bucket_cap_mb": 1}}  # The least that the compiler takes.
    run = start(launch, faults={"backward 2 5": "SIGKILL"}, **same)
    assert weights(run) == weights(start(launch, plain=True, **same))
    assert len(pids(run, 2)) == 2


@pytest.mark.slow
def test_a_replacement_passes_through_the_loops_that_are_over(launch, calm):
    faults = {"forward 1 4": "SIGKILL", "end 2 7": "SIGKILL"}  # Just after one, and as one ends.
    run = start(launch, faults=faults, loops=[2, 4, 8], job={"checkpoints": "saved"})
    assert weights(run) == calm


@pytest.mark.slow
def test_what_a_script_does_outside_its_loops_counts_once(launch):
    same = {"interludes": True, "loops": [3, 6, 9]}
    faults = {
        "interlude 2 0": "SIGKILL",
        "forward 1 0": "SIGKILL",
        "forward 0 2": "SIGKILL",
        "interlude 1 3": "SIGKILL",
        **{f"forward {rank} 7": "SIGKILL" for rank in range(3)},  # Back to the end of a loop.
        "forward 2 9": "SIGKILL",
        "after 0 last": "SIGKILL",
    }
    run = start(launch, faults=faults, job={"checkpoints": "saved"}, **same)
    assert weights(run) == weights(start(launch, plain=True, **same))
    assert "from the checkpoint of step 6" in run.log
    assert "random numbers" not in run.log


@pytest.mark.slow
def test_a_sharded_job_ends_though_a_rank_is_lost_after_its_last_step(launch):
    settings = {"job": {"checkpoints": "saved"}, "sharded": True, "quiet_end": True, "steps": 2}
    run = start(launch, ranks=2, faults={"after 0 last": "SIGKILL"}, **settings).finish()
    assert "from the checkpoint of step 2" in run.log


@pytest.mark.slow
def test_checkpoints_carry_it_through_the_loss_of_all(
    launch, calm, journaled, sqlite_journal, tmp_path
):
    settings = {"job": {"checkpoints": "saved", "checkpoint_steps": 2, "keep": 2}}
    run = start(launch, *journaled, faults={"forward 1 6": "wait"}, **settings)
    run.until("waiting")
    run.terminate()
    for pid in pids(run, 1):
        from_agent = f"Sending process {pid} closing signal"
        wait_until(lambda words=from_agent: words in run.log)
    (tmp_path / "go forward 1 6").touch()
    run.finish(128 + signal.SIGTERM)
    assert sorted(os.listdir(tmp_path / "saved")) == ["step-00000006", "step-00000007"]
    os.truncate(next((tmp_path / "saved/step-00000007").glob("*.distcp")), 1000)
    faults = {f"forward {rank} 9": "SIGKILL" for rank in range(3)}
    run = start(launch, *journaled, faults=faults, **settings)
    assert weights(run) == calm
    assert run.said("step")[0]["step"] == 6
    assert "passing over the checkpoint" in run.log
    assert "The checkpoint of step 12 is whole" in story(sqlite_journal)


@pytest.mark.slow
def test_with_no_checkpoint_and_no_whole_state_it_starts_over(launch, calm):
    run = start(launch, faults={f"stepped {rank} 2": "reset" for rank in range(3)})
    assert weights(run) == calm
    assert "going back to step 0" in run.log


@pytest.mark.slow
def test_stock_torchrun_resumes_it_from_a_checkpoint(servers, sqlite_journal, launch, calm):
    endpoint = f"--rdzv-endpoint={servers('coordinator', sqlite_journal).start().address}"
    settings = {"job": {"checkpoints": "saved", "checkpoint_steps": 3}}
    faults = {"backward 2 8": "SIGKILL"}
    run = start(launch, endpoint, "--max-restarts=1", agent=STOCK, faults=faults, **settings)
    assert weights(run) == calm
    assert "going on from the checkpoint of step" in run.log


@pytest.mark.slow
def test_plain_python_resumes_it_after_sigterm(launch):
    def run(**settings):
        return launch(sys.executable, SCRIPT, json.dumps(settings))

    settings = {"job": {"checkpoints": "saved"}, "faults": {"forward 0 5": "SIGTERM"}}
    calm, first = run(), run(**settings).finish(128 + signal.SIGTERM)
    assert weights(second := run(**settings)) == weights(calm)
    assert [row["step"] for row in first.said("step") + second.said("step")] == [*range(12)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("always raise", ["rank 1 raised ValueError: bad batch in step 2", "in reach"]),
        slow(
            "always SIGSEGV", ["rank 1 was killed by SIGSEGV in step 2, which makes 3", "in reach"]
        ),
    ],
    ids=["raises", "crashes"],
)
def test_a_bad_step_ends_the_job_and_is_named(launch, journaled, sqlite_journal, fault, words):
    log = start(launch, *journaled, ranks=2, faults={"forward 1 2": fault}).finish(1).log
    assert all(each in log for each in words)
    records = log.partition("Its records in that step: ")[2].partition(".")[0]
    assert len(records.split(", ")) == 8
    assert f"Its records in that step: {records}." in story(sqlite_journal)


@pytest.mark.slow
def test_a_sharded_model_goes_back_to_its_checkpoint_in_the_same_processes(launch):
    same = {"sharded": True, "ranks": 2, "interludes": True}
    faults = {"forward 0 2": "SIGKILL", "amid backward 0 7": "SIGKILL"}
    run = start(launch, faults=faults, job={"checkpoints": "saved", "checkpoint_steps": 4}, **same)
    assert weights(run) == weights(start(launch, plain=True, **same))
    assert len(pids(run, 1)) == 1
    assert "from the checkpoint of step 4, since a sharded model has no second copy" in run.log


@pytest.mark.slow
def test_another_node_takes_a_lost_nodes_ranks(servers, postgres_journal, launch, calm):
    journal = postgres_journal
    server = servers("coordinator", journal, "--node-timeout=3").start()
    flags = f"--rdzv-endpoint={server.address}", "--nnodes=2", "--rdzv-id=r", f"--journal={journal}"
    faults = {"backward 0 5": "wait"}
    first = start(launch, *flags, ranks=2, faults=faults, pause=0.3)
    wait_until(lambda: runs_in(journal))
    second = start(launch, *flags, ranks=1, faults=faults)
    first.until("waiting")
    first.signal_all()
    server.start()
    assert weights(start(launch, *flags, ranks=2, faults=faults), second) == calm
    assert len(pids(second, 2)) == 1
    with Journal(journal) as reader:
        ((loss,),) = (each.interruptions for each in reader.goodput())
    assert loss.cause == f"Node {os.uname().nodename}:{first.pid} went silent for 3 s."
    assert (loss.ranks, loss.seconds > 3) == ([0, 1], True)


@pytest.mark.slow
def test_it_shrinks_and_grows_on_the_same_global_batches(servers, sqlite_journal, launch, tmp_path):
    server = servers("coordinator", sqlite_journal, "--node-timeout=3").start()
    same = {"noise": False, "loader": {"global_batch_size": 8}, "ranks": 1, "pause": 0.1}
    flags = f"--rdzv-endpoint={server.address}", "--nnodes=1:2", "--rdzv-conf=last_call_timeout=8"
    flags += (f"--journal={sqlite_journal}",)
    faults = {"backward 0 3": "wait", "end 0 7": "wait"}
    nodes = [start(launch, *flags, faults=faults, **same) for _ in range(2)]
    wait_until(lambda: any(node.said("waiting") for node in nodes), timeout=120)
    lost, kept = sorted(nodes, key=lambda node: not node.said("waiting"))
    lost.signal_all()
    kept.until("waiting")
    newcomer = start(launch, *flags, faults=faults, **same)
    wait_until(lambda: runs_in(sqlite_journal)["none"].round == 3)
    (tmp_path / "go end 0 7").touch()
    ends, expected = weights(kept, newcomer), weights(start(launch, plain=True, **same))[0]
    assert ends[0] == ends[1] == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert [row["world"] for row in kept.said("step")] == [2] * 3 + [1] * 5 + [2] * 4
    sources = [event.source for event in events(sqlite_journal, TrainingResumed)]
    assert sources == [TrainingResumed.START, *[TrainingResumed.SURVIVORS] * 2]
    assert assert_batches_come_back(sqlite_journal, *nodes, newcomer) == 12 + 4 + 4
    with Journal(sqlite_journal) as reader:
        (found,) = reader.goodput()
    shrinking, growing = (each.cause for each in found.interruptions)
    assert shrinking.endswith(f":{lost.pid} went silent for 3 s.")
    assert growing.endswith(f"there is room for {os.uname().nodename}:{newcomer.pid}.")


MISUSES = """
import pytest, torch
from runtime.data import Dataset, Loader
from runtime.training import Job

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
numbers = Dataset.from_indexable([1.0, 2.0, 3.0])
loader = Loader(numbers, batch_size=1, num_workers=1, arrays="torch")
for arguments, settings, words in [
    ((model, optimizer, [1.0]), {}, "reads a runtime.data.Loader"),
    ((model, loader, optimizer), {}, "second argument is an optimizer"),
    ((model, optimizer, loader), {"also": [3]}, "lacks state_dict"),
    ((model, optimizer, loader), {"checkpoint_steps": 5}, "needs a folder"),
    ((model, optimizer, loader), {"checkpoints": "/proc/none"}, "cannot keep checkpoints"),
    ((model, optimizer, loader), {"timeout": 0}, "number of seconds"),
]:
    with pytest.raises((TypeError, ValueError, RuntimeError), match=words):
        Job(*arguments, **settings)
torch.optim.lr_scheduler.StepLR(optimizer, 1)
with pytest.warns(match="scheduler that is not in also="):
    job = Job(model, optimizer, loader)
with job:
    with pytest.raises(RuntimeError, match="never run"):
        list(job.steps(2))
    for step in job.steps(2):
        break
    with pytest.raises(RuntimeError, match="Call job.model"):
        for step in job.steps(2):
            with step:
                assert (step.number, step.batch.tolist()) == (0, [1.0])
                model(step.batch.float()).backward()
                optimizer.step()
"""


@pytest.mark.slow
def test_misuses_are_named(launch):
    launch(sys.executable, "-c", MISUSES).finish()


@pytest.mark.slow
def test_less_usual_models_and_optimizers_resume_exactly_or_are_refused_at_once(launch):
    launch(sys.executable, SCRIPT.with_name("models_script.py")).finish()
