"""Enters sandboxes for the runner, to start a command, open a file or listen on a port.

It runs as a script with the standard library alone, so it is quick to fork and holds no secret.
One serves all sandboxes. Orders come as JSON on the socket that is its standard input, each with
a socket for the answer. Each is taken by a child that goes behind the walls, gives up every
privilege and only then obeys. That child has no number inside, so no command can see it.

When the runner hangs up or dies, it kills all that it started, and exits.
"""

# ruff: noqa: PTH103, PTH120, PTH123, PTH208
# pathlib, typing and subprocess would each add to its memory, and so to the time of every fork.

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import signal
import socket
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MESSAGE_BYTES = 160 * 1024
_MOST_DESCRIPTORS = 6
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_INSTRUCTION_BYTES = 8
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)
_prctl, _setns, _capset = _libc.prctl, _libc.setns, _libc.capset
_prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
_NO_CAPABILITIES = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()


class _Filter(ctypes.Structure):
    _fields_ = (("instructions", ctypes.c_ushort), ("code", ctypes.c_char_p))


def serve(orders: socket.socket) -> None:
    """Each child is forked ahead of its order, and closes a pipe once it has one."""
    has_ended = False
    while not has_ended:
        heard, tell = os.pipe()
        try:
            if os.fork() == 0:
                try:
                    os.close(heard)
                    take(orders, tell)
                finally:
                    os._exit(0)
        except OSError:
            time.sleep(0.1)  # No room for a process
        os.close(tell)
        has_ended = bool(os.read(heard, 1))
        os.close(heard)


def take(orders: socket.socket, tell: int) -> None:
    message, descriptors, _, _ = socket.recv_fds(orders, MESSAGE_BYTES, _MOST_DESCRIPTORS)
    if not message:
        os.write(tell, b".")
        return
    os.close(tell)
    orders.close()
    attend(json.loads(message), *descriptors)


def attend(order: dict[str, Any], answer_to: int, *descriptors: int) -> None:
    """After the socket come the holder of the sandbox, if it has walls, and a command's streams."""
    for descriptor in (answer_to, *descriptors):
        os.set_inheritable(descriptor, False)
    runner = socket.socket(fileno=answer_to)
    answer: dict[str, object] = {}
    opened = []
    try:
        if walls := order.get("walls"):
            enter(descriptors[0], walls["namespaces"], bytes.fromhex(walls["filter"]))
            descriptors = descriptors[1:]
        os.chdir(order["directory"])
        match order["do"]:
            case "run":
                answer["exit_code"] = wait(spawn(order, descriptors), runner)
            case "open":
                opened.append(open_file(order["path"], order["flags"]))
            case "listen":
                opened.append(socket.create_server(("127.0.0.1", order["port"])).detach())
    except OSError as error:
        answer["error"] = error.strerror
    except ValueError as error:
        answer["error"] = str(error)
    socket.send_fds(runner, [json.dumps(answer).encode()], opened)


def enter(holder: int, namespaces: int, filter_code: bytes) -> None:
    """Entering grants every capability inside. Afterwards none is left, or can be regained."""
    must(_setns(holder, namespaces))
    os.close(holder)
    must(_prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    capability = 0
    while _prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:  # Fails after the kernel's last
        capability += 1
    must(_capset(*_NO_CAPABILITIES))
    program = _Filter(len(filter_code) // _INSTRUCTION_BYTES, filter_code)
    must(_prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0))


def spawn(order: dict[str, Any], streams: tuple[int, ...]) -> int:
    for kind, value in order["limits"]:
        inherited = resource.getrlimit(kind)[1]
        if inherited == resource.RLIM_INFINITY or value < inherited:
            resource.setrlimit(kind, (value, value))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The streams arrived in rising order, so none is overwritten before it is copied.
    numbered = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
    pid = os.posix_spawn(
        order["argv"][0],
        order["argv"],
        order["environment"],
        file_actions=numbered,
        setsid=True,
        setsigdef=(signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ),
    )
    for stream in streams:
        os.close(stream)
    return pid


def wait(pid: int, runner: socket.socket) -> int:
    """The exit code, as a shell gives it. If the runner hangs up first, the command is killed."""
    ended = os.pidfd_open(pid)
    if ended not in select.select([ended, runner.fileno()], [], [])[0]:
        os.killpg(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else 128 - code


def open_file(path: str, flags: int) -> int:
    if flags & os.O_CREAT:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)  # A pipe must not block us.


def must(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def kill_children() -> bool:
    """Whether there were any. Their own children become ours."""
    found = False
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    os.kill(int(pid), signal.SIGKILL)
                    found = True
        except OSError:
            continue
    return found


def main() -> None:
    sys.path.clear()  # Behind the walls, these paths could name a worker's files.
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("900")  # If the machine runs out of memory, commands die before services do.
    os.umask(0o022)
    # Until it executes, a command shares its parent's memory and descriptors. None may trace it.
    must(_prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))
    must(_prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps them.
    try:
        # Not left at 0, whose place a command's streams must not take.
        orders = socket.socket(fileno=os.dup(0))
        os.dup2(1, 0)
        serve(orders)
    finally:
        while kill_children():
            time.sleep(0.002)


if __name__ == "__main__":
    main()
