"""What the system adds to a worker's time, on a real `up` whose model answers at once."""

import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from contracts.decisions import Decided
from contracts.steps import Reported
from tests.executor.rig import FILES, a_sleep, living
from tests.standins.model import ScriptedModel, report, shared_prefix, shell
from tests.support.processes import started
from tests.support.repositories import make_repository
from tests.support.system import System, write_config

TICKETS = 100
FOLLOW_UPS = 200
STOPS = 10
STEPS = 200
PLENTY = {"steps": 10**6, "tokens": 10**11, "dollars": 10**6}


def show(name, seconds, goal=""):
    ordered = sorted(1000 * each for each in seconds)
    worst = ordered[int(0.99 * (len(ordered) - 1))]
    print(f"{name}: median {statistics.median(ordered):.0f} ms, p99 {worst:.0f} ms {goal}")


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.002)


async def long_ticket(system, model, up):
    model.worker = lambda request: shell("seq 100") if request.turn < STEPS else "Done."
    before, asked = cpu_seconds(up), len(model.requests)
    await system.say("Take many steps", thread="long")
    await until(lambda: system.sent("local:long"))
    calls = [each for each in model.requests[asked:] if each.role == "worker"]
    gaps = [later.time - earlier.time for earlier, later in itertools.pairwise(calls)]
    show("a step with one command, first 20", gaps[:20])
    show(f"a step with one command, last 20 of {STEPS}", gaps[-20:])
    print(f"processor time of `up` a step: {(cpu_seconds(up) - before) / STEPS * 1000:.1f} ms")
    prompts = [each.prompt for each in calls]
    repeated = sum(map(shared_prefix, prompts, prompts[1:])) / sum(map(len, prompts))
    print(f"input that repeats the previous request: {repeated:.1%} (goal: 95%)")


async def many_tickets(system, model, up):
    """Each waits for a long job."""
    sleeps, waits, first = [a_sleep() for _ in range(TICKETS)], [], []
    memory = up.memory_full_info().pss
    for number, sleep in enumerate(sleeps):
        model.worker = [shell(sleep), report("waiting", "")]
        asked, reports = len(model.requests), len(system.of(Reported))
        await system.say("Run the long job", thread=f"t{number}")
        await until(lambda reports=reports: len(system.of(Reported)) > reports)
        call = next(each for each in model.requests[asked:] if each.role == "worker")
        first.append(call.time - system.of(Decided)[-1].time)
    show("accept to the first model request, with a new directory and sandbox", first)
    grown = (up.memory_full_info().pss - memory) / TICKETS
    print(f"memory of `up` a waiting ticket, sandbox aside: {grown / 1000:.0f} KB")

    for number in range(FOLLOW_UPS):
        asked, reports, began = len(model.requests), len(system.of(Reported)), time.time()
        await system.say(f"Follow-up {number}", thread=f"t{number % TICKETS}")
        await until(lambda asked=asked: len(model.requests) > asked)
        waits.append(model.requests[asked].time - began)
        await until(lambda reports=reports: len(system.of(Reported)) > reports)
    show(f"follow-up to model request, {TICKETS} tickets in jobs", waits, "(goal: under 100)")

    stops = []
    for number, sleep in enumerate(sleeps[:STOPS]):
        [process], began = living(sleep), time.time()
        await system.say("/stop", thread=f"t{number}")
        await until(lambda process=process: not process.is_running())
        stops.append(time.time() - began)
    show("/stop to no living process", stops, "(goal: under 1,000)")


async def measure(folder):
    forge = make_repository(folder / "origin", FILES)
    with ScriptedModel(worker="Ready.") as model:
        settings = {
            "models": model.settings,
            "repos": [{"name": "widgets", "forge": "local", "clone_url": str(forge)}],
            "workers": {"job_after_seconds": 0.5, "confirm_after_seconds": 3600},
            "budget": {"ticket": PLENTY, "day": PLENTY},
            "watchdog": {"look_seconds": 3600},
        }
        config = write_config(folder, settings)
        with started(config, "up") as up:
            system = System(config)
            await system.connect()
            await system.say("Warm up", thread="warm")
            await until(system.sent)
            await long_ticket(system, model, psutil.Process(up.pid))
            await many_tickets(system, model, psutil.Process(up.pid))
            await system.close()
            up.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder)))
