"""The embedded broker: the system's nats-server, with a password for each role."""

import asyncio
import json
import signal
import time
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

import nats.errors
import structlog
from msgspec.structs import replace
from nats.aio.client import Client

from contracts.problems import Problem
from services.admin import credentials, state_folder
from services.admin.children import child
from services.admin.flushing import Flusher
from services.admin.nats_server import (
    OUTLIVES_A_FULL_DISK_FROM,
    SYNCS_ITSELF_FROM,
    server_configuration,
    server_program,
    server_version,
)
from services.admin.restarts import Killed, keep_running
from services.runtime import streams
from services.runtime.connection import BrokerDown, broker_folder, connected, runner_user, url_file
from services.runtime.full_disk import DISK_FULL
from services.runtime.settings import Broker, Settings, host_and_port

logger = structlog.get_logger()

_SECONDS_BETWEEN_CHORES = 1.0
_SECONDS_TO_WAIT_FOR_THE_STORE = 60
_SECONDS_BETWEEN_PROBES = 5
_SECONDS_TO_ANSWER_A_PROBE = 10
_SECONDS_FOR_A_CLUSTER_TO_FORM = 45
_LOOPBACK = "127.0.0.1"
_ANY_PORT = -1


class _StoreInUse(Problem):
    pass


class EmbeddedBroker:
    def __init__(self, settings: Settings, store_lock: int, port: int) -> None:
        self.process: Process | None = None
        self.port = port
        self.listening = asyncio.Event()
        self._settings = settings
        self._store_lock = store_lock
        self._folder = broker_folder(settings)
        self._program = server_program()
        self._version = server_version(self._program)
        self._flusher = Flusher(self._folder / "jetstream")

    @property
    def url(self) -> str:
        if not self._settings.broker.listen:
            return f"nats://{_LOOPBACK}:{self.port}"
        host = self._settings.broker.listen.rpartition(":")[0]
        return f"tls://{_LOOPBACK if host in ('0.0.0.0', '[::]') else host}:{self.port}"

    async def run(self) -> None:
        """Until the server dies. Run again, it takes the same port."""
        address = self._settings.broker.listen or f"{_LOOPBACK}:{self.port}"
        runners = self._configure(address)
        for stale in self._folder.glob("*.ports"):
            stale.unlink()
        command = (self._program, "-c", str(self._folder / "server.conf"))
        try:
            # It holds the lock too, so that no successor opens the store before it is gone.
            async with child(*command, environment={}, descriptors=[self._store_lock]) as server:
                self.process = server
                await self._wait_until_listening(server)
                probing = asyncio.create_task(self._kill_once_hung(server))
                try:
                    await self._tend(server, address, runners)
                finally:
                    probing.cancel()
                raise Killed(f"nats-server ended with status {server.returncode}")
        finally:
            await self._flush()

    async def _tend(self, server: Process, address: str, runners: dict[str, int]) -> None:
        while server.returncode is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait(), _SECONDS_BETWEEN_CHORES)
            await self._flush()
            if server.returncode is None and runners != self._runners():
                runners = self._configure(address)
                server.send_signal(signal.SIGHUP)

    async def _kill_once_hung(self, server: Process) -> None:
        """In 2.9, a stream whose write has met a full disk never answers again."""
        while self._version < OUTLIVES_A_FULL_DISK_FROM:
            await asyncio.sleep(_SECONDS_BETWEEN_PROBES)
            with suppress(Problem, nats.errors.Error, ProcessLookupError, TimeoutError):
                async with connected(_at(self._settings, self.url)) as connection:
                    try:
                        jetstream = connection.jetstream(timeout=_SECONDS_TO_ANSWER_A_PROBE)
                        await jetstream.streams_info()
                    except TimeoutError:
                        logger.error("The broker hangs, as it does on a full disk: restarting it.")
                        server.kill()

    def _runners(self) -> dict[str, int]:
        return credentials.issued_to_runners(self._settings)

    def _configure(self, address: str) -> dict[str, int]:
        credentials.password(self._settings, runner_user(self._settings.runner.name))
        runners = self._runners()
        configuration = server_configuration(self._settings, address, self._version)
        text = json.dumps(configuration, indent=1, ensure_ascii=False)
        file = self._folder / "server.conf"
        # On a full disk the broker must still be able to start again.
        if not file.exists() or file.read_text() != text:
            state_folder.write_private(file, text)
        return runners

    async def _wait_until_listening(self, server: Process) -> None:
        ports = self._folder / f"nats-server_{server.pid}.ports"
        while not (ports.exists() and ports.stat().st_size):
            if ports.exists() and time.time() - ports.stat().st_mtime > _SECONDS_BETWEEN_PROBES:
                raise Problem(DISK_FULL)  # It could make the file, and not fill it.
            if server.returncode is not None:
                raise Problem(f"The broker did not start: see {self._folder / 'server.log'}.")
            await asyncio.sleep(0.01)
        self.port = urlsplit(json.loads(ports.read_text())["nats"][0]).port or 0
        self.listening.set()

    async def _flush(self) -> None:
        if self._version < SYNCS_ITSELF_FROM:
            await asyncio.to_thread(self._flusher.flush)


@asynccontextmanager
async def embedded_broker(settings: Settings) -> AsyncIterator[EmbeddedBroker]:
    """For every process that has these settings. It is started again if it dies."""
    async with (
        _store(settings, _SECONDS_TO_WAIT_FOR_THE_STORE) as lock,
        _started(settings, lock, _port(settings)) as broker,
        AsyncExitStack() as published,
    ):
        draft = url_file(settings).with_suffix(".new")
        state_folder.write_private(draft, broker.url)
        # Locked for as long as it is true, so that a killed broker's address misleads nobody.
        await published.enter_async_context(state_folder.locked(draft, 0, _StoreInUse()))
        async with connected(_at(settings, broker.url)) as connection:
            await streams.declare(connection)
        draft.replace(url_file(settings))
        yield broker


@asynccontextmanager
async def borrowed_broker(settings: Settings) -> AsyncIterator[Client]:
    """The operator's connection, to the running broker or else to one started for the moment.

    `up` waits while the store is borrowed, so a command that stays uses `connected` instead.
    """
    deadline = asyncio.get_running_loop().time() + _SECONDS_TO_WAIT_FOR_THE_STORE
    async with AsyncExitStack() as stack:
        while True:
            try:
                connection = await _connect_or_start(settings, stack)
                break
            except _StoreInUse:  # By an `up` that is about to answer, or by another command
                if asyncio.get_running_loop().time() > deadline:
                    raise
        yield connection


async def declare_outside(connection: Client, settings: Settings) -> None:
    """A cluster that has just started needs a while to count its nodes."""
    is_cluster = "," in settings.broker.url
    deadline = asyncio.get_running_loop().time() + _SECONDS_FOR_A_CLUSTER_TO_FORM * is_cluster
    while True:
        try:
            return await streams.declare(connection, settings.broker.replicas)
        except nats.errors.Error as error:
            if asyncio.get_running_loop().time() >= deadline:
                said = getattr(error, "description", None) or "JetStream does not answer"
                raise Problem(
                    f"The broker at {settings.broker.url} cannot hold the log ({said}): "
                    "start it with JetStream (`-js`), and check `broker.replicas`."
                ) from error
        await asyncio.sleep(_SECONDS_BETWEEN_CHORES)


async def _connect_or_start(settings: Settings, stack: AsyncExitStack) -> Client:
    try:
        return await stack.enter_async_context(connected(settings))
    except BrokerDown:
        if settings.broker.url:
            raise
    private = replace(settings, broker=Broker())
    lock = await stack.enter_async_context(_store(private, 0.1))
    broker = await stack.enter_async_context(_started(private, lock, _ANY_PORT))
    connection = await stack.enter_async_context(connected(_at(private, broker.url)))
    await streams.declare(connection)
    return connection


@asynccontextmanager
async def _store(settings: Settings, seconds: float) -> AsyncIterator[int]:
    state_folder.prepare(settings)
    busy = _StoreInUse(f"Another command is using {settings.state}: let it end, then try again.")
    async with state_folder.locked(broker_folder(settings) / "store.lock", seconds, busy) as lock:
        yield lock


@asynccontextmanager
async def _started(settings: Settings, lock: int, port: int) -> AsyncIterator[EmbeddedBroker]:
    broker = EmbeddedBroker(settings, lock, port)
    keeper = asyncio.create_task(keep_running("broker", broker.run, broker.listening.is_set))
    listening = asyncio.create_task(broker.listening.wait())
    try:
        await asyncio.wait([keeper, listening], return_when=asyncio.FIRST_COMPLETED)
        if keeper.done():
            keeper.result()
        yield broker
    finally:
        listening.cancel()
        keeper.cancel()
        await asyncio.wait([keeper])


def _port(settings: Settings) -> int:
    """The last one if it is free, so that services in other processes find the broker again."""
    from services.runtime.http import listen

    if settings.broker.listen:
        listen(settings.broker.listen, "broker.listen").close()
        return host_and_port(settings.broker.listen)[1]
    try:
        port = urlsplit(url_file(settings).read_text()).port or 0
        listen(f"{_LOOPBACK}:{port}", "").close()
    except (FileNotFoundError, Problem):
        return _ANY_PORT
    return port or _ANY_PORT


def _at(settings: Settings, url: str) -> Settings:
    return replace(settings, broker=replace(settings.broker, url=url))
