import os
import re
import secrets
import shutil
import ssl
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.peers.deploy.slurm import slurm
from tests.support.commands import perdure
from tests.support.servers import free_address
from tests.support.waiting import wait_until

DEPLOY = Path(__file__).parents[3] / "deploy"

TRAINER = """
import os, pathlib, sys, time, torch
from runtime.data import Dataset, Loader
from runtime.training import Job

folder = pathlib.Path(sys.argv[1])
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
rows = Dataset.range(100).shuffle(seed=1).map(lambda n: [n / 100, n % 2, n % 3, 1.0])
dispatcher = os.environ.get("PERDURE_DISPATCHER")
loader = Loader(rows, batch_size=5, arrays="torch", dispatcher=dispatcher)
with Job(model, optimizer, loader, checkpoints=folder / "checkpoints") as job:
    for step in job.steps(400):
        with step:
            optimizer.zero_grad()
            job.model(step.batch.float()).square().mean().backward()
            optimizer.step()
        with (folder / f"steps-{job.rank}").open("a") as log:
            print(step.number, os.environ.get("SLURM_RESTART_COUNT", 0), file=log)
        if step.number >= 15 and "SLURM_JOB_ID" in os.environ:
            time.sleep(0.2 * ("SLURM_RESTART_COUNT" not in os.environ))  # It waits to be requeued.
    (folder / f"weights-{job.rank}").write_text(repr([p.tolist() for p in model.parameters()]))
"""


def test_a_requeued_slurm_job_ends_with_the_calm_weights(servers, sqlite_journal, tmp_path):
    for name in ("calm", "requeued", "slurm"):
        (tmp_path / name).mkdir()
    (script := tmp_path / "train.py").write_text(TRAINER)
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    calm = perdure("torchrun", "--nproc-per-node=2", script, tmp_path / "calm", env=variables)
    assert calm.returncode == 0, calm.stderr
    variables |= {
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
        "TMPDIR": str(tmp_path / "slurm"),
        "PERDURE_COORDINATOR": servers("coordinator", sqlite_journal).start().address,
        "PERDURE_DISPATCHER": servers("dispatcher", sqlite_journal).start().address,
        "DATA_LISTEN": "127.0.0.1:0",
        "DATA_WORKERS": "1",
        "RANKS_PER_NODE": "1",
        "SPARES": "0",
    }
    steps, output = tmp_path / "requeued/steps-0", tmp_path / "slurm/output"
    with slurm(tmp_path / "slurm") as run:

        def is_in(state):
            said = re.search(r"JobState=(\w+)", run("scontrol", "show", "job", job))[1]
            assert said != "FAILED", output.read_text()
            return said == state

        submit = "sbatch", "--parsable", f"--output={output}", DEPLOY / "train.sbatch"
        job = run(*submit, script, steps.parent, **variables)
        wait_until(
            lambda: is_in("RUNNING") and steps.exists() and "15 0" in steps.read_text(), timeout=240
        )
        run("scontrol", "requeue", job)
        wait_until(lambda: is_in("PENDING"), "its end")
        run("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait 2 minutes.
        wait_until(lambda: is_in("COMPLETED"), "the second launch", timeout=300)
    assert {line.split()[1] for line in steps.read_text().splitlines()} == {"0", "1"}
    for name in ("weights-0", "weights-1"):
        assert (steps.parent / name).read_text() == (tmp_path / "calm" / name).read_text()


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    if shutil.which("systemd-analyze") is None:
        pytest.skip("install systemd")
    text = (DEPLOY / "perdure-dispatcher.service").read_text()
    (unit := tmp_path / "perdure.service").write_text(text.replace("/opt/perdure", sys.prefix))
    said = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (said.returncode, said.stderr) == (0, "")


@pytest.fixture(scope="module")
def programs(tmp_path_factory, private_network):
    if shutil.which("micromamba") is None:
        pytest.skip("install micromamba")
    prefix, names = (
        tmp_path_factory.mktemp("conda") / "env",
        ["kubernetes-server", "etcd"],
    )
    with private_network.outside():
        create = ["micromamba", "create", "-qy", "--no-deps", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, *names], check=True)
    return prefix / "bin"


@pytest.fixture
def api_server(programs, tmp_path):
    """Yields a function that asks it whether it would accept an object."""
    store, peers, address = (free_address() for _ in range(3))
    (tmp_path / "tokens").write_text(f"{(token := secrets.token_hex())},test,1,system:masters")
    subprocess.run(["openssl", "genrsa", "-out", key := tmp_path / "key.pem"], check=True)
    etcd = [
        *(f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls=http://{peers}"),
        *(f"--{kind}-client-urls=http://{store}" for kind in ("listen", "advertise")),
    ]
    server = [
        *(f"--etcd-servers=http://{store}", f"--cert-dir={tmp_path}", "--bind-address=127.0.0.1"),
        *(f"--secure-port={address.split(':')[1]}", f"--token-auth-file={tmp_path}/tokens"),
        *(f"--service-account-{kind}-file={key}" for kind in ("key", "signing-key")),
        *("--service-account-issuer=test", "--advertise-address=10.88.0.1"),
    ]

    def ask(path, text=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/yaml"}
        request = urllib.request.Request(
            f"https://{address}{path}", text and text.encode(), headers
        )
        with suppress(OSError):
            trusted = ssl.create_default_context(cafile=tmp_path / "apiserver.crt")
            trusted.check_hostname = False
            with urllib.request.urlopen(request, context=trusted):
                return True
        return False

    with ExitStack() as stack:
        for name, flags in {"etcd": etcd, "kube-apiserver": server}.items():
            process = subprocess.Popen([programs / name, *flags], stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).kill)
        wait_until(lambda: ask("/api/v1/namespaces/default") and ask("/readyz"), timeout=120)
        yield ask


def test_kubernetes_accepts_the_manifest(api_server):
    for text in (DEPLOY / "kubernetes.yaml").read_text().split("---"):
        group, kind = ("apis/apps", "deployments") if "Deployment" in text else ("api", "services")
        path = f"/{group}/v1/namespaces/default/{kind}?dryRun=All&fieldValidation=Strict"
        assert api_server(path, text), text
        assert not api_server(path, text.replace("selector", "selecter"))
        assert all(f"{{name: {name}," in text for name in re.findall(r"\$\((\w+)\)", text))


def test_the_alert_fires_when_no_server_is_left(tmp_path):
    if shutil.which("promtool") is None:
        pytest.skip("install Debian's prometheus")
    (cases := tmp_path / "cases.yaml").write_text(
        f"""
        rule_files: ["{DEPLOY / "alerts.yaml"}"]
        tests:
          - interval: 1m
            input_series: [{{series: 'perdure_serving{{job="dispatcher"}}', values: 1 1 1 stale}}]
            alert_rule_test:
              - {{eval_time: 2m, alertname: NoDispatcherServes}}
              - {{eval_time: 5m, alertname: NoDispatcherServes, exp_alerts: [{{}}]}}
        """
    )
    subprocess.run(["promtool", "test", "rules", cases], check=True)
