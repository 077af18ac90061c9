"""A Slurm of two nodes, in the tests' own network."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.hosts import ip
from tests.support.servers import free_address
from tests.support.waiting import wait_until

NODES = ["n1", "n2"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=20
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=16
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=16
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"""
# Slurm looks up its host's name, and the C library answers only if a real interface has an address.
AS_LOCALHOST = ["unshare", "-u", "sh", "-c", 'hostname localhost && exec "$@"', "-"]


@contextmanager
def slurm(folder):
    """Yields a function that runs one of its commands, and returns what that prints."""
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("install Debian's slurmctld, slurmd and slurm-client")
    ports = [free_address().split(":")[1] for _ in range(3)]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, ports=ports))
    shared = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

    def run(*command, **variables):
        command = [*AS_LOCALHOST, *map(str, command)]
        return subprocess.check_output(
            command, env=shared | variables, cwd=folder, text=True
        ).strip()

    with ExitStack() as stack:
        ip("link", "add", "slurm0", "up", "type", "veth", "peer", "name", "slurm1")
        stack.callback(ip, "link", "delete", "slurm0")
        ip("address", "add", "10.88.0.1/24", "dev", "slurm0")
        for daemon in [["slurmctld", "-Dc"], *(["slurmd", "-D", "-N", node] for node in NODES)]:
            command = [*AS_LOCALHOST, f"/usr/sbin/{daemon[0]}", *daemon[1:]]
            process = stack.enter_context(subprocess.Popen(command, env=shared, stderr=-3))
            stack.callback(process.terminate)
        wait_until(lambda: run("sinfo", "-ho", "%D %t") == "2 idle", "both nodes")
        stack.callback(wait_until, lambda: not run("squeue", "-h"), "the jobs to end")
        stack.callback(run, "scancel", "--user=root")
        yield run
