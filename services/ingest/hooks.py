"""The one port to expose: `POST /hooks/<source>` and `GET /healthz`."""

import asyncio
from collections.abc import Mapping

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router

from services.runtime.service import Service
from services.sources.protocol import Hook, HookReply, Intake, Source

MAX_BODY_BYTES = 5 * 2**20
_STORE_SECONDS = 8


def application(
    service: Service, sources: Mapping[str, Source], intakes: Mapping[str, Intake]
) -> Router:
    async def hook(request: Request) -> Response:
        source = sources.get(request.path_params["source"])
        if source is None or not source.takes_hooks:
            return _refusal(404, "No source takes webhooks under this name.")
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                body = await _bounded_body(request)
                if body is None:
                    return _refusal(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
                reply = await source.receive(Hook(request.headers, body), intakes[source.name])
        except (TimeoutError, ClientDisconnect):
            return _refusal(503, "It could not be stored in time: send it again.")
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            return _refusal(400, f"The body cannot be read: {error}")
        return _response(reply)

    async def health(_request: Request) -> Response:
        if service.connection.is_connected:
            return _response(HookReply(200, {"ok": True}))
        return _refusal(503, "The broker is out of reach.")

    return Router([Route("/hooks/{source}", hook, methods=["POST"]), Route("/healthz", health)])


async def _bounded_body(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return body


def _response(reply: HookReply) -> Response:
    return Response(msgspec.json.encode(reply.body), reply.status, media_type="application/json")


def _refusal(status: int, problem: str) -> Response:
    return _response(HookReply(status, {"error": problem}))
