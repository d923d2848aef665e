"""Several hosts on one machine: network namespaces that reach nothing but each other."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000


def _ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


def _enter(namespace_file):
    assert ctypes.CDLL(None).setns(namespace_file.fileno(), _CLONE_NEWNET) == 0


class Host:
    """Joined to the server by a cable of its own."""

    def __init__(self, namespace, number):
        self.prefix = ("nsenter", f"--net=/run/netns/{namespace}")
        self.server_address = f"10.77.{number}.1"
        self._cable = f"to{number}"
        _ip("link", "add", self._cable, "type", "veth", "peer", "name", "eth0", "netns", namespace)
        _ip("address", "add", f"{self.server_address}/24", "dev", self._cable)
        _ip("-n", namespace, "address", "add", f"10.77.{number}.2/24", "dev", "eth0")
        _ip("-n", namespace, "link", "set", "eth0", "up")
        self.reconnect()

    def cut_off(self):
        _ip("link", "set", self._cable, "down")

    def reconnect(self):
        _ip("link", "set", self._cable, "up")


@contextmanager
def server_and_hosts(count):
    """Meanwhile this thread, and all that it starts, is on the server."""
    with ExitStack() as stack:
        names = [f"superagent-{os.getpid()}-{number}" for number in range(count + 1)]
        for name in names:
            try:
                _ip("netns", "add", name)
            except (OSError, subprocess.CalledProcessError):
                pytest.skip("Making network namespaces needs root and iproute2.")
            stack.callback(_ip, "netns", "delete", name)
            _ip("-n", name, "link", "set", "lo", "up")
        stack.callback(_enter, stack.enter_context(Path("/proc/thread-self/ns/net").open()))
        _enter(stack.enter_context(Path("/run/netns", names[0]).open()))
        yield [Host(name, number) for number, name in enumerate(names[1:], 1)]
