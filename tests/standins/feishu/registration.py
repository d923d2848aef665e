"""The device flow behind the QR code that creates an app."""

import base64
import gzip
import json
from urllib.parse import parse_qs, urlsplit

from aiohttp import web


class Registration:
    def __init__(self, world):
        self.world = world
        self.requested = {}
        self._outcomes = {}

    def routes(self):
        return [web.post("/oauth/v1/app/registration", self.handle)]

    async def handle(self, request):
        form = await request.post()
        if form["action"] == "init":
            return web.json_response({"supported_auth_methods": ["client_secret"]})
        if form["action"] == "poll":
            outcome = self._outcomes.get(form["device_code"], {"error": "expired_token"})
            return web.json_response(outcome, status=400 if "error" in outcome else 200)
        code = self.world.new_id("device")
        self._outcomes[code] = {"error": "authorization_pending"}
        url = f"http://{request.host}/page/launcher?user_code={code}"
        return web.json_response(
            {"device_code": code, "verification_uri_complete": url}
            | {"interval": 0.05, "expires_in": 600}
        )

    def scan(self, url, person, *, approve=True):
        """A person scans the code. The sensitive scope is not granted this way, as is reported."""
        query, world = parse_qs(urlsplit(url).query), self.world
        packed = base64.urlsafe_b64decode(query["addons"][0] + "===")
        self.requested = json.loads(gzip.decompress(packed))
        world.scopes = set(self.requested["scopes"]["tenant"]) - {"im:message.group_msg"}
        created = {
            "client_id": world.app_id,
            "client_secret": world.app_secret,
            "user_info": {"open_id": person.id, "tenant_brand": "feishu"},
        }
        self._outcomes[query["user_code"][0]] = created if approve else {"error": "access_denied"}
