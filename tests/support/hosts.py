"""Hosts on one switch, as network namespaces. The machine's own network is left alone."""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

SUBNET = "10.87.0.0/24"
_CLONE_NEWNET = 0x40000000


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Host:
    def __init__(self, namespace, switch, number):
        self.ip = f"10.87.0.{number}"
        self._namespace, self._switch, self._port = namespace, switch, f"port{number}"
        cable = ["eth0", "type", "veth", "peer", "name", self._port, "netns", switch]
        ip("-n", namespace, "link", "add", *cable)
        ip("-n", switch, "link", "set", self._port, "master", "bridge0", "up")
        ip("-n", namespace, "address", "add", f"{self.ip}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", namespace, "link", "set", device, "up")

    @contextmanager
    def entered(self):
        """This thread's sockets, and the processes that it starts, are on this host."""
        with (
            open("/proc/thread-self/ns/net") as home,
            open(f"/run/netns/{self._namespace}") as away,
        ):
            _move_to(away)
            try:
                yield self
            finally:
                _move_to(home)

    def cut_off(self):
        """At the switch, so that packets vanish and no link goes down to tell anyone."""
        ip("-n", self._switch, "link", "set", self._port, "nomaster")

    def reconnect(self):
        ip("-n", self._switch, "link", "set", self._port, "master", "bridge0")


def _move_to(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@contextmanager
def network():
    """Yields a function that makes one more host."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces need root, and Debian's iproute2")
    prefix, hosts = f"perdure-{secrets.token_hex(3)}", []
    with ExitStack() as stack:

        def namespace(name):
            ip("netns", "add", f"{prefix}-{name}")
            stack.callback(ip, "netns", "delete", f"{prefix}-{name}")
            return f"{prefix}-{name}"

        def add_host():
            number = len(hosts) + 1
            hosts.append(Host(namespace(number), switch, number))
            return hosts[-1]

        switch = namespace("switch")
        ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        yield add_host
