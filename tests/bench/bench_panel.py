"""Each page of the panel on a long history, and what an open page costs while nothing happens.

python -m tests.bench.bench_panel [EVENTS]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import uvloop

from services.runtime.panel_link import address, own_link
from services.sources.registry import open_config
from tests.bench.history import History
from tests.support.processes import Process, started
from tests.support.system import write_config
from tests.support.values import REPO

SECONDS_AN_EVENT = 15
TRIES = 15
IDLE_SECONDS = 10


async def write_history(settings, size):
    """It ends about now, with a few open tickets, one of them long."""
    history = History()
    history.now = time.time() - SECONDS_AN_EVENT * size
    while history.count < size:
        history.grow(min(20_000, size - history.count))
        history.filter(*(history.say(history.sentence(), thread=f"local:t{n}") for n in range(9)))
        await history.store(settings)
    for number in range(12):
        ticket = history.accept(history.say(history.sentence()), history.sentence(6))
        for _ in range(500 if number == 11 else 5):
            history.work(ticket, history.sentence(120))
        if number % 2:
            history.finish(ticket, history.sentence(), pull=True)
    await history.store(settings)
    print(f"{history.count:,} events, {len(history.state.tickets):,} tickets", flush=True)
    return len(history.state.tickets)


def pages(tickets):
    return [
        *("/", "/tickets", "/tickets?stage=stopped"),
        *(f"/tickets/T-{number}" for number in (7, tickets // 2, tickets - 2, tickets)),
        *(f"/decisions?action={tab}" for tab in ("all", "filter", "ignore", "would_accept")),
        *("/ask", "/ask?thread=t3", "/insights", "/insights?days=365", "/sql"),
        *("/settings", "/settings/history", "/search?q=login+timeout", "/search?q=数据库迁移"),
        f"/show?id=chat:{REPO}/0",
    ]


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


async def time_pages(client, paths, processes):
    """CPU time is the panel's and the projector's, and says more on a shared machine."""
    for path in paths:
        times, used = [], cpu_seconds(processes)
        for _ in range(TRIES):
            began = time.perf_counter()
            response = (await client.get(path)).raise_for_status()
            times.append(1000 * (time.perf_counter() - began))
        cpu = 1000 * (cpu_seconds(processes) - used) / TRIES
        print(
            f"{path:34} first {times[0]:5.0f} ms  median {sorted(times)[TRIES // 2]:5.0f} ms  "
            f"CPU {cpu:4.0f} ms  {len(response.content) >> 10:4} KB",
            flush=True,
        )


async def time_idling(client, panel):
    mark = (await client.get("/")).text.partition('data-mark="')[2].partition('"')[0]
    waiting = asyncio.create_task(client.get("/", headers={"X-Panel-After": mark}))
    used = cpu_seconds([panel])
    await asyncio.sleep(IDLE_SECONDS)
    share = (cpu_seconds([panel]) - used) / IDLE_SECONDS
    print(f"idle with a page open: {share:.1%} CPU, {panel.memory_info().rss >> 20} MB")
    waiting.cancel()


async def measure(config, tickets):
    settings = open_config(config).settings
    with (
        Process(config, "serve", "projector") as projector,
        Process(config, "serve", "panel") as panel,
    ):
        processes = [psutil.Process(each.pid) for each in (panel, projector)]
        while not all(" is ready." in each.output for each in (panel, projector)):
            assert all(p.status() != psutil.STATUS_ZOMBIE for p in processes), panel.output
            await asyncio.sleep(0.2)
        async with httpx.AsyncClient(
            base_url=address(settings), trust_env=False, timeout=60
        ) as client:
            await client.get(own_link(settings))
            await time_pages(client, pages(tickets), processes)
            await time_idling(client, processes[0])
        panel.stop()
        projector.stop()


def main():
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), {})
        with started(config, "serve", "broker"):
            size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
            tickets = uvloop.run(write_history(open_config(config).settings, size))
            uvloop.run(measure(config, tickets))


if __name__ == "__main__":
    main()
