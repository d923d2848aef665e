"""How events leave the stand-in: over a long connection, or as encrypted, signed HTTP."""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import random

import aiohttp
from aiohttp import web
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.standins.feishu.frames import CONTROL, DATA, Frame

SERVICE_ID = 7
CONNECTION_LIMIT = 1000040350
FRAGMENT_BYTES = 2000  # Small, so that ordinary long messages arrive in pieces.
# Feishu waits 3 s. A busy test machine may need more, and a test must not depend on its speed.
PATIENCE_SECONDS = 20


class LongConnections:
    def __init__(self, world):
        self.world = world
        self.sockets = {}  # socket: its transport
        self.silent = set()
        self.refusals = []
        self.random = random.Random(0)
        self._tickets = set()
        self._awaited = {}

    def routes(self):
        return [web.post("/callback/ws/endpoint", self.discover), web.get("/ws/v2", self.connect)]

    @property
    def live(self):
        return [socket for socket in self.sockets if socket not in self.silent]

    def _configuration(self):
        return {
            "ReconnectCount": -1,
            "ReconnectInterval": 120,
            "ReconnectNonce": 30,
            "PingInterval": 120,
        }

    async def discover(self, request):
        body, world = await request.json(), self.world
        if (body.get("AppID"), body.get("AppSecret")) != (world.app_id, world.app_secret):
            return web.json_response({"code": 1000040345, "msg": "app_id or app_secret is invalid"})
        if self.refusals:
            return web.json_response({"code": self.refusals.pop(0), "msg": "connection refused"})
        ticket = world.new_id("ticket")
        self._tickets.add(ticket)
        url = f"ws://{request.host}/ws/v2?device_id=1&service_id={SERVICE_ID}&ticket={ticket}"
        data = {"URL": url, "ClientConfig": self._configuration()}
        return web.json_response({"code": 0, "msg": "", "data": data})

    async def connect(self, request):
        if request.query.get("ticket") not in self._tickets:
            headers = {"handshake-status": "403", "handshake-msg": "forbidden"}
            return web.Response(status=403, headers=headers)
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets[socket] = request.transport
        try:
            async for received in socket:
                if received.type == aiohttp.WSMsgType.BINARY and socket not in self.silent:
                    await self._on_frame(socket, Frame.decode(received.data))
        finally:
            del self.sockets[socket]
            for asked, answer in self._awaited.values():
                if asked is socket and not answer.done():
                    answer.set_result(None)
        return socket

    async def _on_frame(self, socket, frame):
        if frame.method == CONTROL:
            payload = json.dumps(self._configuration()).encode()
            await socket.send_bytes(Frame(CONTROL, {"type": "pong"}, payload, SERVICE_ID).encode())
        elif awaited := self._awaited.get(frame.headers["message_id"]):
            awaited[1].set_result(json.loads(frame.payload))

    async def send(self, envelope):
        """The handler's answer from one random client, or None if it did not acknowledge."""
        if not self.live:
            return None
        socket, frame_id = self.random.choice(self.live), self.world.new_id("frame")
        answer = asyncio.get_running_loop().create_future()
        self._awaited[frame_id] = socket, answer
        try:
            for frame in _fragments(frame_id, json.dumps(envelope, ensure_ascii=False).encode()):
                await socket.send_bytes(frame.encode())
            reply = await asyncio.wait_for(answer, PATIENCE_SECONDS)
        except (ConnectionError, TimeoutError):
            return None
        finally:
            del self._awaited[frame_id]
        if reply is None or reply["code"] != 200:
            return None
        return json.loads(base64.b64decode(reply["data"])) if reply.get("data") else {}

    def drop(self):
        self.silent.update(self.sockets)
        for transport in self.sockets.values():
            transport.abort()


def _fragments(frame_id, payload):
    starts = range(0, len(payload), FRAGMENT_BYTES)
    for number, start in enumerate(starts):
        headers = {"type": "event", "message_id": frame_id, "trace_id": frame_id}
        headers |= {"sum": str(len(starts)), "seq": str(number)}
        yield Frame(DATA, headers, payload[start : start + FRAGMENT_BYTES], SERVICE_ID)


def sealed(world, envelope):
    """The headers and body of an HTTP event."""
    key, iv = hashlib.sha256(world.encrypt_key.encode()).digest(), os.urandom(16)
    padder = padding.PKCS7(128).padder()
    plain = padder.update(json.dumps(envelope).encode()) + padder.finalize()
    secret = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor().update(plain)
    body = json.dumps({"encrypt": base64.b64encode(iv + secret).decode()}).encode()
    headers = {"Content-Type": "application/json"}
    if envelope.get("type") == "url_verification":
        return headers, body
    timestamp, nonce = str(int(world.now())), os.urandom(6).hex()
    signature = hashlib.sha256((timestamp + nonce + world.encrypt_key).encode() + body)
    return headers | {
        "X-Lark-Request-Timestamp": timestamp,
        "X-Lark-Request-Nonce": nonce,
        "X-Lark-Signature": signature.hexdigest(),
    }, body


async def post_event(world, url, envelope):
    """The receiver's answer, or None if it did not acknowledge."""
    headers, body = sealed(world, envelope)
    timeout = aiohttp.ClientTimeout(PATIENCE_SECONDS)
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.request("POST", url, data=body, headers=headers, timeout=timeout) as got:
            if got.status == 200:
                return json.loads(await got.read() or b"{}")
    return None
