"""Network namespaces: one for a whole run, and hosts on a switch. The machine's is left alone."""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext

import pytest

SUBNET = "10.87.0.0/24"
_CLONE_NEWNET = 0x40000000
NEEDS = "network namespaces need root, and Debian's iproute2"
_libc = ctypes.CDLL(None, use_errno=True)


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class PrivateNetwork:
    """Moves this thread, and all that it starts, to a network that has only a loopback.

    Where that is not allowed it does nothing, and `is_private` says so.
    """

    def __enter__(self):
        self._machine = _current_network()
        self.is_private = bool(shutil.which("ip")) and _libc.unshare(_CLONE_NEWNET) == 0
        if self.is_private:
            ip("link", "set", "lo", "up")
        return self

    def __exit__(self, *exception):
        with self._machine:
            if self.is_private:
                _move_to(self._machine)

    def outside(self):
        """Back on the machine's own network, where pip finds its packages."""
        return _visiting(self._machine) if self.is_private else nullcontext()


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
        with open(f"/run/netns/{self._namespace}") as namespace, _visiting(namespace):
            yield self

    def cut_off(self):
        """At the switch, so that packets vanish and no link goes down to tell anyone."""
        ip("-n", self._switch, "link", "set", self._port, "nomaster")

    def reconnect(self):
        ip("-n", self._switch, "link", "set", self._port, "master", "bridge0")


def _current_network():
    return open("/proc/thread-self/ns/net")


@contextmanager
def _visiting(namespace):
    with _current_network() as home:
        _move_to(namespace)
        try:
            yield
        finally:
            _move_to(home)


def _move_to(namespace):
    if _libc.setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@contextmanager
def network():
    """Yields a function that makes one more host."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip(NEEDS)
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
