"""The README's examples, run from its own text: in this editable install, and from a wheel.

Only their addresses, and the size of the demo and of the crash test, are changed.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support.servers import free_address

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("readme")]

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"```(?:sh|python)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
# A new one needs a test.
MAKE, JOB, TORCHRUN, LOADER, CORPUS, PARAMETER_SERVER, JAX_JOB, POST_MORTEM, CLUSTER = EXAMPLES

# What the examples leave to the reader.
TORCH_DATASET = """
import torch
my_torch_dataset = torch.utils.data.TensorDataset(torch.arange(32))
"""
PLAIN_DATASET = "my_torch_dataset = [(number,) for number in range(32)]\n"
TRAINER = """
checkpoint, seen = None, []
def augment(record):
    return 2 * record[0]
def train(batch):
    seen.extend(batch.tolist())
"""
MODEL = """
from runtime.data import Dataset, Loader
from runtime.training import Job
import torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
pairs = torch.utils.data.TensorDataset(torch.ones(8, 1), torch.ones(8, 1))
loader = Loader(Dataset.from_indexable(pairs), batch_size=2, num_workers=1)
loss_of = torch.nn.functional.mse_loss
"""
CORPUS_FILES = """
import os, pyarrow, pyarrow.parquet
from runtime.data import Dataset, Loader
os.makedirs("corpus/web"), os.makedirs("corpus/code")
pyarrow.parquet.write_table(pyarrow.table({"text": ["w" * 2048] * 50}), "corpus/web/0.parquet")
with pyarrow.output_stream("corpus/code/0.jsonl.zst") as file:
    file.write(b'{"text": "%s"}\\n' % (b"c" * 2048) * 50)
def tokenize(row):
    return list(row["text"].encode())
def train(batch):
    print(batch["input_ids"].shape, round((batch["input_ids"] == ord("w")).mean(), 1))
"""
GRADIENT = """
ids = [7, 999_999]
def gradient_of(rows):
    return rows * 0 + 1
"""
JAX_PROGRAM = """
import os, jax
from jax.experimental.multihost_utils import process_allgather
me = int(os.environ["PROCESS"])
jax.distributed.initialize(num_processes=2, process_id=me, cluster_detection_method="deactivate")
print("gathered", process_allgather(me).tolist())
"""
INCIDENT = """
import sys
from runtime.data import Dataset, Loader
from runtime.sessions import WorkerClient
with WorkerClient(sys.argv[1]) as worker:
    worker.create_session("train")
    worker.delete_session("train")
lines = Dataset.text_lines("corpus.txt")
with Loader(lines, batch_size=2, num_workers=1, journal="perdure.db") as loader:
    next(iter(loader))
    loader.mark(step=4100)
"""


class Terminal:
    """Runs commands in an empty folder, with one environment activated."""

    def __init__(self, prefix, folder, stack):
        self.prefix, self.folder, self._stack = prefix, folder, stack
        self.env = {**os.environ, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}

    def start(self, script, **env):
        process = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=self.env | env,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(kill_group, process)
        return process

    def serve(self, command, **env):
        """Returns the address once the server says that it serves."""
        return self.start(command, **env).stdout.readline().split(" on ")[1].strip()

    def run(self, script, **env):
        return output_of(self.start(script, **env))

    def python(self, program, arguments=""):
        (self.folder / "train.py").write_text(program)
        return self.run(f"python train.py {arguments}")


def kill_group(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def output_of(process):
    said = process.stdout.read()
    assert process.wait() == 0, said
    return said


def replaced(text, old, new):
    assert old in text
    return text.replace(old, str(new))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, private_network):
    folder = tmp_path_factory.mktemp("wheel")
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*.db*")
    source = shutil.copytree(ROOT, folder / "source", ignore=litter)
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, source]
    with private_network.outside():
        subprocess.run(build, check=True)
    (built,) = folder.glob("*.whl")
    return built


def install(wheel, prefix):
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-deps", wheel], check=True)
    # Borrows the dependencies. A path added like this does not bring our editable install along.
    packages = prefix / f"lib/python{sysconfig.get_python_version()}/site-packages"
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return prefix


@pytest.fixture(scope="module", params=["editable", "wheel"])
def prefix(request, tmp_path_factory):
    if request.param == "editable":
        return Path(sys.prefix)
    venv.create(folder := tmp_path_factory.mktemp("environment"), symlinks=True)
    return install(request.getfixturevalue("wheel"), folder)


@pytest.fixture
def open_terminal(tmp_path):
    with ExitStack() as stack:
        yield lambda prefix: Terminal(prefix, tmp_path, stack)


@pytest.fixture
def terminal(open_terminal, prefix):
    return open_terminal(prefix)


def test_the_make_targets(open_terminal, tmp_path):
    terminal, (demo, *tests) = open_terminal(sys.prefix), MAKE.splitlines()
    make = f"make -C {ROOT} VENV={sys.prefix} --old-file={sys.prefix}/.product"
    small = f"ARGS='README.md --journal {tmp_path}/demo.db'"
    assert terminal.run(replaced(demo, "make demo", f"{make} demo {small}")).count("\nok ") == 4
    for line in tests:  # We are in the middle of one of them.
        assert "/pytest " in terminal.run(line.replace("make", f"{make} --dry-run", 1))


def test_the_job(terminal, confined):
    pytest.importorskip("torch")
    (terminal.folder / "train.py").write_text(MODEL + replaced(JOB, "10_000", 5))
    terminal.run(replaced(TORCHRUN, "--nproc-per-node 4", "--nproc-per-node 2"))
    assert os.listdir(terminal.folder / "ckpt") == ["step-00000005"]
    assert "step 5 is whole" in terminal.run("perdure replay log run.db")


def assert_loads(terminal, dataset):
    ending = "print(sorted(seen), saved['batches'])"
    said = terminal.python(dataset + TRAINER + LOADER + ending)
    assert said == f"{list(range(0, 64, 2))} 1\n"


def test_the_loader(terminal):
    pytest.importorskip("torch")
    assert_loads(terminal, TORCH_DATASET)


def test_the_corpus(terminal):
    pytest.importorskip("pyarrow")
    example = replaced(CORPUS, "s3://", f"file://{terminal.folder}/")
    assert terminal.python(CORPUS_FILES + example) == "(512, 2048) 0.7\n"


def test_the_loader_on_the_python_of_conda_forge(open_terminal, wheel, tmp_path, private_network):
    """It is built for old systems, and so lacks some of `os`."""
    if shutil.which("micromamba") is None:
        pytest.skip("install micromamba")
    prefix, python = tmp_path / "conda", f"python={sysconfig.get_python_version()}"
    create = ["micromamba", "create", "-qy", "--no-pyc", "-p", prefix, "-c", "conda-forge", python]
    with private_network.outside():
        subprocess.run(create, check=True)
    assert_loads(open_terminal(install(wheel, prefix)), PLAIN_DATASET)


def test_the_parameter_server(terminal):
    address = terminal.serve("perdure worker --listen 127.0.0.1:0")
    example = replaced(PARAMETER_SERVER, "127.0.0.1:2222", address)
    said = terminal.python(GRADIENT + example + "    print((table.gather(ids) < rows).sum())")
    assert said == "128\n"


def test_the_jax_job(terminal, confined):
    pytest.importorskip("jax")
    coordinator, run = JAX_JOB.splitlines()
    run = replaced(run, "127.0.0.1:6060", terminal.serve(coordinator, PERDURE_LISTEN="127.0.0.1:0"))
    (terminal.folder / "train.py").write_text(JAX_PROGRAM)
    for process in [terminal.start(run, PROCESS=number, JAX_PLATFORMS="cpu") for number in "01"]:
        assert "gathered [0, 1]\n" in output_of(process)


def test_the_post_mortem(terminal):
    (terminal.folder / "corpus.txt").write_text("a\nb\nc\n")
    terminal.python(INCIDENT, terminal.serve("perdure worker --listen 127.0.0.1:0"))
    story, batch, goodput, audit, _ = map(terminal.run, POST_MORTEM.splitlines())
    assert "deleted" in story
    assert re.findall(r"corpus\.txt.*line (\d)", batch) == ["1", "2"]
    assert "useful steps" in goodput
    assert "No faults" in audit
    assert "train" in (terminal.folder / "incident.html").read_text()


def test_the_cluster(terminal, postgres_journal):
    export, crashtest, dispatcher, status = CLUSTER.splitlines()
    export = replaced(export, "postgresql://perdure@db/runs", f"'{postgres_journal}'") + "\n"
    terminal.run(export + replaced(crashtest, "crashtest", "crashtest --faults 1 --seed 1"))
    owner = terminal.serve(export + replaced(dispatcher, "0.0.0.0:5050", "127.0.0.1:0"))
    terminal.start(export + replaced(dispatcher, "0.0.0.0:5050", standby := free_address()))
    watch = terminal.start(replaced(status, "a:5050,b:5050", f"{standby},{owner}"))
    _time, answer = watch.stdout.readline(), watch.stdout.readline()
    assert answer.startswith("dispatcher of stream")
