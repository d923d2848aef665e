"""Starts a repository's own agent as a ticket would, and has it open a session."""

import asyncio
import socket

from contracts import runner as wire
from contracts.problems import Problem
from services.executor.agents import check
from services.runner.check import empty_sandbox
from services.runtime.hands import Hands
from services.runtime.settings import Repo, Settings
from services.runtime.tunnels import attached


async def in_an_empty_sandbox(settings: Settings, repo: Repo) -> str:
    command, variables = check.launch(repo.agent)
    ours, theirs = socket.socketpair()
    async with empty_sandbox(settings) as sandbox:
        with theirs:
            running = sandbox.spawn(command, stdio=theirs, variables=variables)
        streams = await asyncio.open_connection(sock=ours)
        try:
            return await check.greet(
                repo.agent, streams, sandbox.place("work"), lambda: sandbox.finish(running)
            )
        except Problem as problem:
            if not repo.setup:
                raise
            raise Problem(f"{problem} If `setup` installs it, use `doctor --build`.") from None


async def in_a_prepared_directory(hands: Hands, repo: Repo, directory: str) -> str:
    command, variables = check.launch(repo.agent)

    async def ended() -> wire.Outcome:
        progress = await hands.wait("agent")
        return progress if isinstance(progress, wire.Outcome) else wire.Outcome("unknown")

    async with attached(hands, "agent", command, variables=variables) as streams:
        return await check.greet(repo.agent, streams, directory, ended)
