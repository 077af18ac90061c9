import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest


class RayCluster:
    """Its head has no CPU, so workers go to the other nodes."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.logs = cluster.head_node.get_session_dir_path()
        self.environment = os.environ | {"RAY_ADDRESS": cluster.address}

    def add_node(self, **options):
        return self._cluster.add_node(node_ip_address="127.0.0.1", wait=False, **SMALL, **options)

    def remove_node(self, node):
        self._cluster.remove_node(node, allow_graceful=False)


SMALL = {"object_store_memory": 80 << 20}
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback, and no look for this host's address.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "GLOO_SOCKET_IFNAME": "lo",
}


@pytest.fixture(scope="package")
def ray_cluster(confined):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        for name, value in SETTINGS.items():
            patch.setenv(name, value)
        patch.setenv("RAY_TMPDIR", folder)  # Short, since sockets go in it.
        patch.setenv("HOME", folder)  # Ray keeps a token there.
        utilities = pytest.importorskip("ray.cluster_utils")
        head = {"num_cpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": False}
        cluster = utilities.Cluster(initialize_head=True, head_node_args=head | SMALL)
        try:
            (made := RayCluster(cluster)).add_node(num_cpus=4)
            yield made
        finally:
            cluster.shutdown()


@pytest.fixture
def start(ray_cluster, tmp_path):
    """Runs a program that talks through its standard input and output."""
    with ExitStack() as stack:

        def start(program, *arguments, launcher=(), **variables):
            (tmp_path / "train.py").write_text(program)
            process = subprocess.Popen(
                [sys.executable, "-u", *launcher, "train.py", *map(str, arguments)],
                cwd=tmp_path,
                env=ray_cluster.environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
