"""The projector on a long history: rebuild, start, recall, search, SQL and sustained intake.

python -m tests.bench.bench_projector [EVENTS]
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import aclosing, contextmanager
from pathlib import Path

import psutil
import uvloop

from contracts import walls
from contracts.cards import Query
from projections.database import file_in
from services.runtime import feed, streams
from services.runtime.connection import connected
from services.runtime.recall import query, recall, search
from services.sources.registry import open_config
from tests.bench.history import History
from tests.support.processes import Process, started
from tests.support.system import write_config

SEARCHES = (
    "login timeout",
    "the",
    "fix the flaky build error in the login page",
    "bafomi",
    "数据库迁移失败",
)
PAGES = (
    "FROM tickets ORDER BY seq DESC LIMIT 50",
    "FROM triggers WHERE disposition = 'filtered' ORDER BY seq DESC LIMIT 50",
    "FROM decisions WHERE action = 'ignore' ORDER BY seq DESC LIMIT 50",
    "FROM events WHERE ticket = 'T-7' ORDER BY seq",
    *(f"FROM {view}" for view in ("costs", "cache_hits", "funnel", "merge_rate")),
    "SELECT day, median(seconds) FROM time_to_result GROUP BY day",
    "SELECT day, avg(messages) FROM messages_per_ticket GROUP BY day",
)


@contextmanager
def timed(title, count, process):
    """CPU time is given too, since it says more on a shared machine."""
    began, used = time.perf_counter(), sum(process.cpu_times()[:2])
    yield
    seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - used
    print(
        f"{title:44} {count / seconds:8,.0f} events/s  {seconds:6.1f} s, CPU {cpu:.1f} s",
        flush=True,
    )


async def latency(title, questions, process):
    times, used = [], sum(process.cpu_times()[:2])
    for question in questions:
        began = time.perf_counter()
        await question
        times.append(1000 * (time.perf_counter() - began))
    times.sort()
    p50, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
    cpu = 1000 * (sum(process.cpu_times()[:2]) - used) / len(times)
    print(f"{title[:44]:44} p50 {p50:6.1f} ms  p99 {p99:6.1f} ms  CPU {cpu:.1f} ms", flush=True)


async def read_bare(connection, stream):
    async with aclosing(feed.read(connection, stream)) as messages:
        async for _ in messages:
            pass


async def all_rows(connection, sql):
    return [row async for page in query(connection, Query(sql)) for row in page.rows]


async def look_up(connection, history, sample, process):
    ticket = history.state.tickets["T-7"]
    threads = [each.thread for each in sample if each.kind == "trigger"]
    kinds = {
        "trigger": [each.id for each in sample if each.kind == "trigger"],
        "other event": [each.id for each in sample if each.kind != "trigger"],
        "thread": threads,
        "ticket": random.Random(1).choices(list(history.state.tickets), k=200),
    }
    for within in (None, walls.of_ticket(ticket)):
        where = "within walls" if within else "as operator"
        for kind, names in kinds.items():
            asked = (recall(connection, name, within) for name in names[:200])
            await latency(f"recall {kind}, {where}", asked, process)
        for words in SEARCHES:
            asked = (search(connection, words, within) for _ in range(7))
            await latency(f"search {where}: {words}", asked, process)
    for sql in PAGES:
        await latency(sql, (all_rows(connection, sql) for _ in range(7)), process)


async def after_steps(connection, settings, history):
    """As a worker asks: its latest step must be committed first."""
    ticket, times = history.accept(history.say("Work"), "Work"), []
    for _ in range(30):
        step = history.work(ticket, "output")
        await history.store(settings)
        began = time.perf_counter()
        await recall(connection, step.id, None)
        times.append(1000 * (time.perf_counter() - began))
    print(f"{'recall right after a new event':44} p50 {statistics.median(times):6.1f} ms")


async def sustain(connection, settings, history, seconds=10, rate=1_000):
    """Triggers and their filtering are stored at this rate; the lag is what an answer waits."""
    began, waits = time.perf_counter(), []
    for tenth in range(1, 10 * seconds + 1):
        history.filter(*(history.chatter() for _ in range(rate // 10)))
        await history.store(settings)
        if tenth % 10 == 0:
            asked = time.perf_counter()
            await recall(connection, "T-1", None)
            waits.append(round(1000 * (time.perf_counter() - asked)))
        await asyncio.sleep(began + tenth / 10 - time.perf_counter())
    reached = seconds * rate / (time.perf_counter() - began)
    print(f"{reached:,.0f} triggers/s; lag in ms, second by second: {waits}")


def time_start(config, title):
    began = time.perf_counter()
    with started(config, "serve", "projector") as projector:
        cpu = sum(psutil.Process(projector.pid).cpu_times()[:2])
        print(f"{title:44} {time.perf_counter() - began:.2f} s, CPU {cpu:.2f} s", flush=True)
        projector.stop()


async def measure(config, size):
    settings, history, sample = open_config(config).settings, History(), []
    time_start(config, "start, empty")
    while history.count < size:
        history.grow(20_000)
        sample += history.random.sample(history.events, 200)
        await history.store(settings)
    history.random.shuffle(sample)
    print(f"{history.count:,} events, {len(history.state.tickets):,} tickets")
    async with connected(settings, lasting=True) as connection:
        with timed("bare ordered read, log", history.count, psutil.Process()):
            await read_bare(connection, streams.LOG)
        with timed("bare ordered read, its texts", history.count, psutil.Process()):
            await read_bare(connection, streams.TEXTS)
        file_in(settings.state).unlink()
        with Process(config, "serve", "projector") as projector:
            process = psutil.Process(projector.pid)
            with timed("rebuild, with its start", history.count, process):
                while " is ready." not in projector.output:
                    assert process.status() != psutil.STATUS_ZOMBIE, projector.output
                    await asyncio.sleep(0.05)
            print(f"memory {process.memory_info().rss >> 20} MB")
            projector.stop()
        print(f"file {file_in(settings.state).stat().st_size >> 20} MB")
        time_start(config, "start, with this history")
        with started(config, "serve", "projector") as projector:
            process = psutil.Process(projector.pid)
            await look_up(connection, history, sample, process)
            await after_steps(connection, settings, history)
            with timed("sustained", 10_000, process):
                await sustain(connection, settings, history)
            print(f"memory {process.memory_info().rss >> 20} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), {})
        with started(config, "serve", "broker"):
            uvloop.run(measure(config, int(sys.argv[1]) if sys.argv[1:] else 1_000_000))


if __name__ == "__main__":
    main()
