"""The first process of a sandbox. It starts and kills commands, and opens files and ports.

It runs as a script, with the standard library alone, and takes orders as JSON on the socket that
is its standard input. Data never passes through it: the runner hands it the pipes for a command,
and it hands back files and listening sockets that were opened behind the walls. It exits, and
takes everything with it, when the runner hangs up or dies.
"""

# ruff: noqa: PTH103, PTH111, PTH120, PTH123, PTH208
# pathlib, typing and subprocess would each add to the start-up time and memory of every ticket.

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

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
# Linux ignores this limit but passes it to every descendant, through setsid, double forks and
# `env -i`. So it can mark the processes of one command.
RLIMIT_LOCKS = 10
MARKS = 2**24
MESSAGE_BYTES = 128 * 1024
WATCH_SECONDS = 0.25
THREADS_PER_PROCESS = 4


class Init:
    def __init__(self, limits: dict[str, int]) -> None:
        self.link = socket.socket(fileno=0)
        self.limits = limits
        self.commands: dict[int, int] = {}  # By process id
        self.endings: dict[int, str] = {}  # Why we killed a command
        # Without walls several of us see the same processes, so each takes its own range of marks.
        inherited = resource.getrlimit(RLIMIT_LOCKS)[1]
        ceiling = 2**62 if inherited == resource.RLIM_INFINITY else inherited
        self.first_mark = ceiling - MARKS * (1 + int.from_bytes(os.urandom(4)))

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        watched = time.monotonic()
        while True:
            timeout = WATCH_SECONDS if self.reap() else None
            ready = select.select([0, woken], [], [], timeout)[0]
            if woken in ready:
                os.read(woken, 4096)
            if 0 in ready:
                data, descriptors, _, _ = socket.recv_fds(self.link, MESSAGE_BYTES, 3)
                if not data:
                    return
                self.obey(json.loads(data), descriptors)
            if time.monotonic() - watched >= WATCH_SECONDS:
                self.enforce_limits()
                watched = time.monotonic()

    def obey(self, order: dict[str, Any], descriptors: list[int]) -> None:
        try:
            if order["do"] == "spawn":
                self.spawn(order["id"], order["argv"], order["env"], descriptors)
            elif order["do"] == "kill":
                self.kill(order["command"], order["ending"])
                self.answer(order["id"])
            elif order["do"] == "open":
                self.answer(order["id"], open_file(order["path"], order["flags"]))
            elif order["do"] == "listen":
                self.answer(order["id"], listen(order["port"]))
            else:
                self.answer(order["id"])
        except OSError as error:
            self.answer(order["id"], error=error.strerror)
        except ValueError as error:
            self.answer(order["id"], error=str(error))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def answer(self, order: int, descriptor: int | None = None, **facts: object) -> None:
        message = json.dumps({"id": order, **facts}).encode()
        socket.send_fds(self.link, [message], [] if descriptor is None else [descriptor])
        if descriptor is not None:
            os.close(descriptor)

    def spawn(self, command: int, argv: list[str], env: dict[str, str], streams: list[int]) -> None:
        if pid := os.fork():
            self.commands[pid] = command
            return
        try:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os.closerange(3, 1024)
            os.setsid()
            self.restrict(command)
            for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execve(argv[0], argv, {**os.environ, **env})
        except (OSError, ValueError) as error:
            os.write(2, f"{argv[0]}: {error}\n".encode())
        finally:
            os._exit(126)

    def restrict(self, command: int) -> None:
        lower_limit(RLIMIT_LOCKS, self.first_mark + command)
        lower_limit(resource.RLIMIT_CORE, 0)
        lower_limit(resource.RLIMIT_FSIZE, self.limits["disk_bytes"])
        if os.getppid() == 1:  # Without walls this would count all of the user's processes.
            lower_limit(resource.RLIMIT_NPROC, self.limits["processes"] * THREADS_PER_PROCESS)

    def reap(self) -> bool:
        """Report the commands that ended, and say whether any process is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if (command := self.commands.pop(pid, None)) is not None:
                code = os.waitstatus_to_exitcode(status)
                ending = self.endings.pop(command, "exited")
                self.answer(command, ending=ending, exit_code=code if code >= 0 else 128 - code)

    def processes(self) -> dict[int, list[int]]:
        """The living processes of each command."""
        found: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                command = resource.prlimit(pid, RLIMIT_LOCKS)[1] - self.first_mark
            except OSError:
                continue
            # One that was forked a moment ago has no mark yet.
            command = self.commands.get(pid, command)
            if 0 <= command < MARKS:
                found.setdefault(command, []).append(pid)
        return found

    def kill(self, command: int | None, ending: str) -> None:
        """Kill one command's processes, or those of all, until none is left to fork."""
        for running in self.commands.values():
            if command in (None, running):
                self.endings.setdefault(running, ending)
        killed: set[int] = set()
        while victims := self.descendants(command) - killed:
            killed |= victims
            # Stopped first, or the death of some would make room for the forks of the others.
            signal_all(victims, signal.SIGSTOP)
        signal_all(killed, signal.SIGKILL)

    def descendants(self, command: int | None) -> set[int]:
        found = self.processes()
        return {pid for owner in found if command in (None, owner) for pid in found[owner]}

    def enforce_limits(self) -> None:
        found = self.processes()
        if sum(map(len, found.values())) > self.limits["processes"]:
            self.kill(max(found, key=lambda command: len(found[command])), "processes")
        elif sum(resident_bytes(pid) for pids in found.values() for pid in pids) > self.memory:
            # The cheap figure counts shared pages many times over; this one does not.
            used = {command: sum(map(own_bytes, pids)) for command, pids in found.items()}
            if sum(used.values()) > self.memory:
                self.kill(max(used, key=lambda command: used[command]), "memory")

    @property
    def memory(self) -> int:
        return self.limits["memory_bytes"]


def signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def lower_limit(kind: int, value: int) -> None:
    inherited = resource.getrlimit(kind)[1]
    if inherited == resource.RLIM_INFINITY or value < inherited:
        resource.setrlimit(kind, (value, value))


def read_proc(pid: int, name: str) -> list[str]:
    try:
        with open(f"/proc/{pid}/{name}") as file:
            return file.read().split()
    except OSError:
        return []


def resident_bytes(pid: int) -> int:
    return sum(map(int, read_proc(pid, "statm")[1:2])) * resource.getpagesize()


def own_bytes(pid: int) -> int:
    words = read_proc(pid, "smaps_rollup")
    return int(words[words.index("Pss:") + 1]) * 1024 if "Pss:" in words else resident_bytes(pid)


def open_file(path: str, flags: int) -> int:
    path = os.path.expanduser(path)
    if flags & os.O_CREAT:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)  # A pipe must not block us.


def listen(port: int) -> int:
    return socket.create_server(("127.0.0.1", port)).detach()


def main() -> None:
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("900")  # If the machine runs out of memory, commands die before services do.
    os.umask(0o022)
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # Commands cannot trace us or take our socket.
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    init = Init(json.loads(sys.argv[1]))
    try:
        init.serve()
    except ConnectionError:
        pass
    finally:
        init.kill(None, "killed")
        init.commands.clear()
        # Behind walls the kernel waits for them to die; without, we must.
        while os.getpid() != 1 and init.reap():
            time.sleep(0.002)


if __name__ == "__main__":
    main()
