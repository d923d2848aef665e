"""The router on the real broker: the gate's rate, threads at once, and tokens for a decision."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import mean

import uvloop

from services.runtime.logs import configure
from tests.router.rig import OPERATOR, each_item, routing
from tests.support.values import OUTSIDER, a_trigger

MODEL_SECONDS = 1.0
SAMPLE = 20


async def work_off(rig, label, triggers):
    """A backlog, so that the time is the router's alone. It includes this observer's reading."""
    log, _ = await rig.system.as_role("ingest")
    await rig.system.order("pause")
    for start in range(0, len(triggers), 200):
        await asyncio.gather(*map(log.append, triggers[start : start + 200]))
    await rig.system.services["router"].reader.catch_up()
    await rig.system.reader.catch_up()
    began, cpu = time.perf_counter(), time.process_time()
    await rig.system.order("resume")
    await rig.system.until(lambda: not rig.system.state.unrouted, 600)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    rig.system.events.clear()  # The rig searches them for each outcome.
    print(
        f"{label}: {len(triggers) / seconds:,.0f} a second "
        f"({cpu / len(triggers) * 1e6:,.0f} µs of CPU each)"
    )


async def gate(rig):
    for count in (10_000, 50_000):
        for threads in (1, count):
            flood = [
                a_trigger(thread=f"local:f{n % threads}", actor=OUTSIDER) for n in range(count)
            ]
            await work_off(rig, f"Refused, {count:,} triggers in {threads:,} threads", flood)
    for number in range(200):
        await rig.route("Work", f"w{number}", what="assignment")
    follow_ups = [a_trigger(thread=f"local:w{n % 200}", actor=OPERATOR) for n in range(4_000)]
    await work_off(rig, "Delivered, 4,000 follow-ups to 200 tickets", follow_ups)


async def side_by_side(rig):
    rig.model.router = each_item(lambda item: {"action": "answer", "text": "Yes."})
    await rig.route("Warm up")
    rig.model.delay, began = MODEL_SECONDS, time.perf_counter()
    for asked in await asyncio.gather(*(rig.send("Is it done?") for _ in range(40))):
        await rig.outcome(asked)
    seconds = time.perf_counter() - began
    print(f"40 threads, with a model that takes {MODEL_SECONDS:g} s: {seconds:.2f} s in all")


async def tokens(rig):
    """Every fifth message opens a ticket, so the board is full long before the 500th."""
    rig.model.router = each_item(lambda item: {"action": "answer", "text": "Yes."})
    for sent, goal in ((0, 500), (500, 5_000)):
        for number in range(sent, goal - SAMPLE):
            what = "message" if number % 5 else "assignment"
            await rig.send(f"Fix page {number:04}", f"t{number // 5}", what=what)
        await rig.system.reader.catch_up()
        await rig.system.until(lambda: not rig.system.state.unrouted)
        rig.model.requests.clear()
        rig.system.events.clear()
        cpu = time.process_time()
        for _ in range(SAMPLE):
            await rig.route("Any news?", "questions")
        cpu = (time.process_time() - cpu) / SAMPLE
        each = mean(request.usage["prompt_tokens"] for request in rig.calls)
        print(f"A decision at message {goal:,}: {each:,.0f} tokens in, {cpu * 1e3:.0f} ms of CPU")


async def main():
    configure(quiet=True)
    for measure in (gate, side_by_side, tokens):
        with tempfile.TemporaryDirectory() as folder:
            async with routing(Path(folder)) as rig:
                await rig.route("Load the model's client")
                await measure(rig)


if __name__ == "__main__":
    uvloop.run(main())
