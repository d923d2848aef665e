"""Signed by this file's own reading of the Standard Webhooks scheme, not by the library."""

import base64
import hmac
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

KEY = b"thirty-two bytes for a test hook"
HOOK = {"name": "alerts", "secret_env": "ALERTS_SIGNING"}
REPOS = [{"name": "widgets", "forge": "local", "clone_url": "origin"}]
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"


def signed(body, name, key=KEY, stamp=None):
    stamp = stamp or int(time.time())
    digest = hmac.digest(key, f"{name}.{stamp}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"Webhook-Id": name, "Webhook-Timestamp": str(stamp), "Webhook-Signature": signature}


async def send(system, body, name="m1", headers=None, **signing):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = signed(body, name, **signing) if headers is None else headers
    async with httpx.AsyncClient() as client:
        return await client.post(f"{system.hooks_url}/alerts", content=body, headers=headers)


@contextmanager
def receiver(*statuses):
    """Answers with these, the last for ever. 0 drops the connection."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            name, stamp = self.headers["Webhook-Id"], self.headers["Webhook-Timestamp"]
            expected = signed(body, name, stamp=stamp)["Webhook-Signature"]
            status = statuses[min(len(received), len(statuses) - 1)]
            received.append((name, body))
            if status:
                self.send_response(status if self.headers["Webhook-Signature"] == expected else 401)
                self.send_header("Retry-After", "7")
                self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/in", received
        finally:
            server.shutdown()
