"""A burst of GitHub webhooks, beside a bare receiver that only verifies and appends.

Ingest answers first and makes the triggers afterwards, so "done" is the rate that it can keep up.
"""

import asyncio
import hmac
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop
from starlette.responses import Response
from starlette.routing import Route, Router

from services.admin.broker import embedded_broker
from services.runtime.connection import connected
from services.runtime.http import listen, serve_http
from services.runtime.settings import host_and_port
from services.sources.registry import open_config
from tests.standins.github import Hub, serve_github
from tests.standins.github.webhooks import signed
from tests.support.github import github_environment, github_settings
from tests.support.processes import started
from tests.support.system import free_address, write_config

WEBHOOKS = 3_000
CONNECTIONS = 32
THREADS = 200
ROUNDS = 3
SUBJECT = "$JS.BARE"  # Among those that the operator may publish on.


async def bare_receiver(config, address):
    async with connected(open_config(Path(config)).settings, lasting=True) as connection:
        jetstream = connection.jetstream()
        await jetstream.add_stream(name="BARE", subjects=[SUBJECT])

        async def receive(request):
            body = await request.body()
            expected = "sha256=" + hmac.digest(Hub.webhook_secret.encode(), body, "sha256").hex()
            if not hmac.compare_digest(expected, request.headers["x-hub-signature-256"]):
                return Response(status_code=401)
            await jetstream.publish(SUBJECT, body)
            return Response(status_code=202)

        listening = listen(address, "the address")
        print("ready", flush=True)
        await serve_http(Router([Route("/hooks/github", receive, methods=["POST"])]), listening)


def requests(example, first_id):
    """Teammates' comments, each new, in GitHub's own payload of about 14 KB."""
    for number in range(first_id, first_id + WEBHOOKS):
        payload = example | {
            "issue": example["issue"] | {"number": 1 + number % THREADS},
            "comment": example["comment"] | {"id": number},
        }
        delivery = signed("issue_comment", payload, Hub.webhook_secret)
        headers = delivery.headers | {"host": "localhost", "content-length": len(delivery.body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        yield f"POST /hooks/github HTTP/1.1\r\n{head}\r\n".encode() + delivery.body


async def send_all(address, waiting):
    async def send():
        reader, writer = await asyncio.open_connection(*host_and_port(address))
        while waiting:
            writer.write(waiting.pop())
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 202"), head
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        writer.close()

    await asyncio.gather(*(send() for _ in range(CONNECTIONS)))


async def measure(address, pid, waiting, is_done):
    """A second: answered, and completed. Then milliseconds of processor time an answer."""
    process, began = psutil.Process(pid), time.perf_counter()
    before = sum(process.cpu_times()[:2])
    await send_all(address, waiting)
    answered, spent = time.perf_counter() - began, sum(process.cpu_times()[:2]) - before
    while not await is_done():
        await asyncio.sleep(0.02)
    completed = time.perf_counter() - began
    return WEBHOOKS / answered, WEBHOOKS / completed, spent * 1000 / WEBHOOKS


async def compare(hub, config, example):
    settings, address = open_config(config).settings, free_address()
    command = (sys.executable, "-m", __spec__.name, config, address)
    bare = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    starting = started(config, "serve", "ingest", env=github_environment(hub))
    ingest = await asyncio.to_thread(starting.__enter__)
    receivers = {"bare": (address, bare.pid), "ingest": (settings.ingest.listen, ingest.pid)}
    results = {name: [] for name in receivers}
    try:
        await bare.stdout.readline()
        async with connected(settings, lasting=True) as connection:

            async def is_done():
                return not (await connection.jetstream().stream_info("INBOX")).state.messages

            for number in range(ROUNDS):
                batch = list(requests(example, (number + 1) * WEBHOOKS))
                for name, (where, pid) in receivers.items():
                    results[name].append(await measure(where, pid, list(batch), is_done))
    finally:
        bare.kill()
        starting.__exit__(None, None, None)
        await bare.wait()
    return {
        name: list(map(statistics.median, zip(*rows, strict=True)))
        for name, rows in results.items()
    }


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with serve_github(Path(folder)) as hub:
            issue = hub.create_repo("acme/widgets").open_issue("alice", "It crashes", "Always.")
            issue.comment("alice", "I see it too, on `main`. The log is above.")
            example = json.loads(hub.webhooks.deliveries[-1].body)
            config = write_config(Path(folder), github_settings(hub))
            async with embedded_broker(open_config(config).settings):
                results = await compare(hub, config, example)
    for name, (answered, completed, cpu) in results.items():
        print(
            f"{name:7} {answered:6,.0f}/s answered {completed:6,.0f}/s done {cpu:5.2f} ms CPU each"
        )
    print(f"ingest answers at {results['ingest'][0] / results['bare'][0]:.0%} of bare (goal: 60%)")


if __name__ == "__main__":
    uvloop.run(bare_receiver(*sys.argv[1:]) if sys.argv[1:] else main())
