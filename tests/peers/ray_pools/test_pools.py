import json
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from runtime.data import Dataset, Loader
from runtime.data.dispatcher.state import MACHINE
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.support.commands import perdure, refusal
from tests.support.data import flat
from tests.support.journals import events_of
from tests.support.waiting import wait_until

IMPORTS = """
import json, os, random, shutil, sys, time
import ray
from runtime.data import DataError, Dataset, Loader, RayWorkers
def say(**what):
    os.write(1, f"said {json.dumps(what)}\\n".encode())
"""


def hear(process):
    """Ray adds lines of its own."""
    return next(json.loads(line[5:]) for line in process.stdout if line.startswith("said "))


def answer(process):
    print(file=process.stdin, flush=True)


def events(journal, kind):
    return events_of(str(journal), "dispatcher/ray", MACHINE, kind)


def servers_of(ray_cluster):
    """Each of ours that its nodes have started, with its arguments."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            arguments = (process / "cmdline").read_text().split("\0")
            is_there = os.path.dirname(os.path.dirname(ray_cluster.logs)).encode()
            if "runtime.tools" in arguments and is_there in (process / "environ").read_bytes():
                found[int(process.name)] = arguments
    return found


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


SURVIVOR = """
sys.path.insert(0, os.path.abspath("code"))
import mine.steps
dataset = Dataset.range(1600).shuffle(seed=1).map(mine.steps.augment)
calm = list(dataset)
workers = RayWorkers(min=2, max=2, num_cpus=0, resources={"spot": 1})
options = {"journal": "run.db", "prefetch_bytes": 1}
import runtime.data.loader.workers as seam
class Hiding(seam.Lease):
    def __init__(self, *arguments):
        shutil.rmtree("code")  # So that the workers cannot find it on this disk.
        super().__init__(*arguments)
seam.Lease = Hiding
with Loader(dataset, batch_size=16, workers=workers, **options) as loader:
    got = []
    for number, batch in enumerate(loader):
        got += batch.tolist()
        if number in (20, 45, 70):
            access = loader._cursor.connection._workers._lease.news.access
            say(secrets=[access.token, access.tls.key.decode().splitlines()[1]])
            sys.stdin.readline()
say(is_calm=got == calm)
"""


def test_the_batches_outlast_a_node_an_actor_and_the_keeper(ray_cluster, start, tmp_path):
    (package := tmp_path / "code/mine").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "later.py").write_text("OFFSET = 7")
    augment = "import random\ndef augment(n):\n  from . import later\n"
    (package / "steps.py").write_text(augment + "  return n + later.OFFSET + random.random()")
    doomed, journal = ray_cluster.add_node(num_cpus=0, resources={"spot": 2}), tmp_path / "run.db"
    trainer = start(IMPORTS + SURVIVOR)

    secrets = hear(trainer)["secrets"]

    def wait_for_workers(count):
        wait_until(lambda: len(events(journal, pb.WorkerRegistered)) >= count, timeout=180)

    wait_for_workers(2)
    ray_cluster.add_node(num_cpus=0, resources={"spot": 2})
    ray_cluster.remove_node(doomed)
    for role, registered in ("data-worker", 4), ("dispatcher", 5):
        answer(trainer)
        secrets += hear(trainer)["secrets"]
        wait_for_workers(registered)
        victim = next(pid for pid, said in servers_of(ray_cluster).items() if role in said)
        os.kill(parent_of(victim), signal.SIGKILL)
    answer(trainer)
    assert hear(trainer) == {"is_calm": True}
    assert trainer.wait() == 0
    wait_until(lambda: not servers_of(ray_cluster), "the pool to end")

    assert any("was started again" in event.ended for event in events(journal, pb.WorkerLost))
    assert events(journal, pb.PoolResized)[-1].size == 0
    for path in filter(Path.is_file, [*Path(ray_cluster.logs).rglob("*"), *tmp_path.iterdir()]):
        assert not any(secret.encode() in path.read_bytes() for secret in secrets), path


RANKS = """
import torch.distributed as dist
def train():
    with Loader(Dataset.range(64), batch_size=32, workers=RayWorkers(max=1)) as loader:
        dispatcher = loader._cursor.connection._workers._lease.news.dispatcher
        found = [None, None]
        dist.all_gather_object(found, (dispatcher, next(iter(loader)).tolist()))
        assert found[0][0] == found[1][0] and found[0][1] + found[1][1] == list(range(64))
        say(pid=os.getpid())
        if sys.argv[1:] == ["wait"]:
            time.sleep(600)
"""
TORCHRUN = """
dist.init_process_group("gloo")
train()
"""
RAY_TRAIN = """
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer
where = RunConfig(storage_path=os.getcwd())
TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2), run_config=where).fit()
"""


def test_the_ranks_of_torchrun_share_a_pool_that_ends_when_they_are_killed(ray_cluster, start):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    job = start(IMPORTS + RANKS + TORCHRUN, "wait", launcher=launcher)
    ranks = [hear(job)["pid"] for _ in range(2)]
    assert len(servers_of(ray_cluster)) == 2
    for pid in (job.pid, *ranks):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not servers_of(ray_cluster), "the pool to end")


def test_so_do_those_of_ray_train(ray_cluster, start):
    assert start(IMPORTS + RANKS + RAY_TRAIN).wait() == 0
    wait_until(lambda: not servers_of(ray_cluster), "the pool to end")


GROWING = """
def slow(number):
    time.sleep(0.05)
    return number
dataset = Dataset.range(10**6, split_size=4).map(slow)
with Loader(dataset, batch_size=4, workers=RayWorkers(max=5), journal="run.db") as loader:
    lease = loader._cursor.connection._workers._lease
    for number, batch in enumerate(loader):
        assert batch[0] == 4 * number
        if lease.news.serving == 4:  # It leaves at once, and the decision must not be lost.
            if "PENDING_CREATION" in (a["State"] for a in ray._private.state.actors().values()):
                break
"""


def test_it_grows_while_the_trainer_waits_and_asks_ray_for_more(start, tmp_path):
    assert start(IMPORTS + GROWING).wait() == 0
    story = perdure("replay", "story", tmp_path / "run.db", "pool:ray").stdout
    assert "to 5 workers, since trainers waited" in story


REFUSED = """
def refusal(dataset=Dataset.range(4), **options):
    try:
        with Loader(dataset, batch_size=2, workers=RayWorkers(**options)) as loader:
            list(loader)
    except (DataError, ValueError) as error:
        say(error=str(error))
def needs_more(number):
    import not_on_the_nodes
refusal(num_cpus=100, start_timeout=1)
refusal(cpus=1)
refusal(Dataset.range(4).map(needs_more))
refusal(runtime_env={"env_vars": {"PYTHONPATH": os.path.abspath("broken")}})
"""


def test_what_is_wrong_with_the_cluster_is_named(start, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/sqlalchemy.py").write_text("import a_missing_package")
    trainer = start(IMPORTS + REFUSED)
    assert "on one node, 100 CPU (the cluster has 4" in hear(trainer)["error"]
    assert "cpus" in hear(trainer)["error"]
    assert "No module named 'not_on_the_nodes'" in hear(trainer)["error"]
    assert "'a_missing_package', on one of Ray's nodes" in hear(trainer)["error"]


def test_a_pool_for_a_lasting_dispatcher_hands_on_runs_as_it_shrinks(
    ray_cluster, servers, start, sqlite_journal
):
    dispatcher = servers("dispatcher", sqlite_journal).start()
    impatient = (
        "from runtime.data.pools import decide\ndecide.PATIENCE_SECONDS = 2\n"
        "from runtime.tools.main import main\nmain()"
    )
    flags = "--ray", "--max-workers=2", f"--dispatcher={dispatcher.address}"
    pool = start(impatient, "data-worker", *flags)
    assert any(line.startswith("serving data-worker on Ray") for line in pool.stdout)

    def told(kind):
        return events_of(sqlite_journal, "dispatcher", MACHINE, kind)

    dataset = Dataset.range(10**6, split_size=4).map(lambda n: time.sleep(0.02) or n)
    with Loader(dataset, batch_size=4, dispatcher=dispatcher.address) as loader:
        got, enough = [], threading.Event()

        def train():
            while not enough.is_set():
                got.extend(next(iter(loader)).tolist())

        (trainer := threading.Thread(target=train)).start()
        wait_until(lambda: len({e.task.worker for e in told(pb.TaskCreated)}) == 2, timeout=180)
        enough.set()
        trainer.join()
        left, *_ = wait_until(lambda: told(pb.WorkerLeft), "a worker to leave")
        got += flat(next(iter(loader)) for _ in range(30))
    assert got == list(range(len(got)))
    assert told(pb.WorkerLeaving)[0].worker == left.worker
    pool.terminate()
    assert pool.wait() == 0
    sizes = [event.size for event in told(pb.PoolResized)]
    assert (sizes[:3], sizes[-1]) == ([1, 2, 1], 0)  # The last batches may rightly grow it again.
    assert not told(pb.WorkerLost)


def test_bad_options_of_the_command_are_explained():
    command = "data-worker", "--ray", "--dispatcher=127.0.0.1:1"
    assert "A pool is given as in" in refusal(*command, "--ray-options=[1")
