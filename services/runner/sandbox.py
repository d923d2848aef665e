"""A long-lived sandbox, and the commands that run in it."""

import asyncio
import contextlib
import dataclasses
import errno
import os
import socket
import stat
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import IO, BinaryIO

import msgspec
import psutil

from contracts.problems import Problem
from contracts.runner import JOB_SECONDS, Ending, Outcome
from services.runner import disk
from services.runner.link import Answer, Link
from services.runner.output import Output, Pipe, Redact
from services.runner.proxy import Proxy
from services.runner.walls import PROXY_PORT, SCRATCH, Plan, Walls
from services.runtime.git import config_environment

DISK_WATCH_SECONDS = 2.0
UBUNTU_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_SCRIPT_SECONDS = 600
_SCRIPT_OUTPUT_BYTES = 64 * 1024**2
# Whatever a worker plants can only run inside, but it should not derail our own commands either.
_GIT = config_environment(
    {
        "core.hooksPath": os.devnull,
        "core.fsmonitor": "false",
        "commit.gpgSign": "false",
        "gc.auto": "0",
        "maintenance.auto": "false",
        # On fewer cores, its workers cost more than they save.
        "checkout.workers": "0" if (os.cpu_count() or 1) >= 4 else "1",
    }
) | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "PATH": os.environ.get("PATH", os.defpath),
}


class ScriptFailed(Exception):
    """One of the runner's own scripts failed inside a sandbox. The message is what it printed."""

    def __init__(self, printed: str, ending: Ending) -> None:
        super().__init__(printed)
        self.was_cut_off = ending != "exited"


@dataclasses.dataclass
class Command:
    """A running shell command."""

    id: int
    output: Output
    pipe: Pipe
    answer: asyncio.Future[Answer]
    started: float


class Sandbox:
    def __init__(self, walls: Walls, plan: Plan, redact: Redact) -> None:
        self.walls = walls
        self.plan = plan
        self.redact = redact
        self._proxy = Proxy(plan.hosts)
        self._link = Link()
        self._process: asyncio.subprocess.Process | None = None
        self._running: set[int] = set()
        self._spawned = asyncio.Event()
        self._disk_watch: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        return self._link.ending is None

    def place(self, name: str) -> str:
        return self.walls.place(self.plan, name)

    async def start(self) -> None:
        try:
            # As after a reboot, so that no stale socket or pid file stops a service.
            await disk.remove(*(self.plan.root / name for name in SCRATCH))
            await self._launch()
            if self.walls.enabled and not self.plan.open_network:
                await self._proxy.serve(await self.listen(PROXY_PORT))
                for port in self._proxy.loopback_ports:
                    await self._proxy.forward(await self.listen(port), port)
        except BaseException:
            await self.close()
            raise
        self._disk_watch = asyncio.create_task(self._watch_disk())

    async def close(self) -> None:
        """Returns once every process in it is dead."""
        self._link.far_end.close()
        self._link.close("killed")
        self._proxy.close()
        if self._disk_watch:
            self._disk_watch.cancel()
        if self._process is None:
            return
        try:
            async with asyncio.timeout(0.3 if self.walls.enabled else 5):
                await self._process.wait()
        except TimeoutError:
            with contextlib.suppress(psutil.NoSuchProcess):
                ours = psutil.Process(self._process.pid)
                # Not bubblewrap itself, whose own exit is what shows that all inside have died.
                for first in (self.walls.enabled and ours.children()) or [ours]:
                    first.kill()
            await self._process.wait()

    async def spawn(
        self,
        command: str,
        *,
        stdio: socket.socket | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Command:
        """Start a bash command. `stdio` is a socket to stand for its input and its output."""
        output = Output(self.redact)
        pipe = Pipe(output)
        started = asyncio.get_running_loop().time()
        argv = ["/bin/bash", "--norc", "-c", command]
        try:
            with Path(os.devnull).open("rb") as nothing:
                streams = [stdio.fileno()] * 2 if stdio else [nothing.fileno(), pipe.writer]
                order, answer = await self._spawn(argv, variables or {}, [*streams, pipe.writer])
        finally:
            os.close(pipe.writer)
        return Command(order, output, pipe, answer, started)

    async def finish(self, command: Command, timeout_seconds: float = JOB_SECONDS) -> Outcome:
        answer = await self._await(command.id, command.answer, timeout_seconds)
        command.pipe.finish()
        if answer.error and answer.ending == "exited":
            command.output.add(f"bash: {answer.error}\n".encode())
            answer.exit_code = 126
        exit_code = answer.exit_code if answer.ending == "exited" else None
        seconds = asyncio.get_running_loop().time() - command.started
        outcome = command.output.outcome(answer.ending, exit_code, round(seconds, 3))
        return msgspec.structs.replace(outcome, refused_hosts=self.refused_hosts(command))

    def refused_hosts(self, command: Command) -> tuple[str, ...]:
        return tuple(map(self.redact, self._proxy.refused_since(command.started)))

    async def run(self, command: str, timeout_seconds: float = JOB_SECONDS) -> Outcome:
        return await self.finish(await self.spawn(command), timeout_seconds)

    async def kill(self, command: int, ending: Ending = "killed") -> None:
        await self._link.ask("kill", command=command, ending=ending)

    async def script(
        self,
        script: str,
        *arguments: str,
        stdin: bytes = b"",
        stdout: IO[bytes] | None = None,
        timeout_seconds: float = _SCRIPT_SECONDS,
    ) -> str:
        """Run a shell script of our own, and return what it printed unless `stdout` takes it."""
        with self.scratch_file() as given, self.scratch_file() as out, self.scratch_file() as err:
            given.write(stdin)
            given.seek(0)
            argv = ["/bin/sh", "-ec", script, "sh", *arguments]
            streams = [given.fileno(), (stdout or out).fileno(), err.fileno()]
            answer = await self._await(*await self._spawn(argv, _GIT, streams), timeout_seconds)
            if answer.exit_code != 0:
                printed = self.redact(_contents(err, 64 * 1024)).strip()[-2000:]
                raise ScriptFailed(printed or answer.error or answer.ending, answer.ending)
            return _contents(out, _SCRIPT_OUTPUT_BYTES).removesuffix("\n")

    def scratch_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.plan.root)

    async def open(self, path: str, flags: int) -> BinaryIO:
        """Open a regular file as a command would, so that no link leads outside."""
        descriptor = await self._descriptor("open", path=path, flags=flags)
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            reason = os.strerror(errno.EISDIR) if stat.S_ISDIR(mode) else "Not a regular file"
            raise OSError(0, reason)
        return os.fdopen(descriptor, "r+b" if flags & os.O_RDWR else "rb")

    async def listen(self, port: int) -> socket.socket:
        """A socket that listens on the sandbox's own loopback."""
        return socket.socket(fileno=await self._descriptor("listen", port=port))

    async def _descriptor(self, do: str, **facts: object) -> int:
        answer = await self._link.ask(do, **facts)
        if answer.descriptor < 0:
            raise OSError(0, answer.error)
        return answer.descriptor

    async def _launch(self) -> None:
        limits = msgspec.json.encode(self.walls.limits).decode()
        command = self.walls.command(self.plan)
        with self._link.far_end, self.scratch_file() as errors:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                limits,
                cwd=self.plan.root / "work",
                env=self.walls.environment(self.plan),
                stdin=self._link.far_end.fileno(),
                stdout=errors,
                stderr=errors,
                start_new_session=True,
            )
            self._link.far_end.close()
            if (await self._link.ask("ping")).error:
                await self._process.wait()
                raise Problem(_cannot_start(_contents(errors, 1000).strip()))

    async def _spawn(
        self, argv: Sequence[str], variables: Mapping[str, str], streams: Sequence[int]
    ) -> tuple[int, asyncio.Future[Answer]]:
        order, answer = await self._link.send("spawn", streams, argv=argv, env=variables)
        self._running.add(order)
        answer.add_done_callback(lambda _: self._running.discard(order))
        self._spawned.set()
        return order, answer

    async def _await(self, order: int, answer: asyncio.Future[Answer], seconds: float) -> Answer:
        try:
            await asyncio.wait([answer], timeout=seconds)
        except asyncio.CancelledError:
            await self.kill(order)
            raise
        if not answer.done():
            await self.kill(order, "timeout")
        return await answer

    async def _watch_disk(self) -> None:
        """Past the limit, commands die while the folder grows; those that clean up may run."""
        loop = asyncio.get_running_loop()
        before, pause = 0, DISK_WATCH_SECONDS
        while True:
            # With no command running, only what one left in the background can be writing.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._spawned.wait(), 30 * pause)
            await asyncio.sleep(pause)
            if not self._running:
                self._spawned.clear()
            started = loop.time()
            used = await disk.used_bytes(self.plan.root)
            pause = max(DISK_WATCH_SECONDS, 20 * (loop.time() - started))
            if used > max(before, self.walls.limits.disk_bytes):
                await self._link.ask("kill", command=None, ending="disk")
                used = await disk.used_bytes(self.plan.root)
            before = used + self.walls.limits.disk_bytes // 100


@contextlib.asynccontextmanager
async def temporary(walls: Walls, plan: Plan, redact: Redact) -> AsyncIterator[Sandbox]:
    sandbox = Sandbox(walls, plan, redact)
    await sandbox.start()
    try:
        yield sandbox
    finally:
        await sandbox.close()


def _contents(file: IO[bytes], most_bytes: int) -> str:
    size = min(os.fstat(file.fileno()).st_size, most_bytes)
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


def _cannot_start(printed: str) -> str:
    if UBUNTU_SWITCH.exists() and UBUNTU_SWITCH.read_text().strip() == "1":
        remedy = (
            "Ubuntu limits user namespaces, so give bwrap the AppArmor profile in docs/sandbox.md "
            "or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        )
    else:
        remedy = "allow user namespaces on this machine or in this container (docs/sandbox.md)"
    return f"The sandbox cannot start ({printed}): {remedy}."
