"""GitHub as ingest and the courier see it."""

from urllib.parse import parse_qs

from services.runtime.config import Config
from services.sources.forges import places, reading
from services.sources.forges.places import Place
from services.sources.forges.signatures import is_signed
from services.sources.github import hooks
from services.sources.github.checkup import findings
from services.sources.github.forge import GitHubForge
from services.sources.github.polling import poll_forever
from services.sources.github.posting import Poster
from services.sources.github.settings import NAME, WEBHOOK_SECRET, secret
from services.sources.github.site import GitHub
from services.sources.protocol import (
    Finding,
    Hook,
    HookReply,
    Incoming,
    Intake,
    Outgoing,
    Refused,
    Source,
)

_STORED = HookReply(202, {"stored": True})
_SKIPPED = HookReply(200, {"stored": False})
_UNSIGNED = HookReply(
    401, {"error": f"The signature is wrong: give the webhook the secret in {WEBHOOK_SECRET}."}
)


class GitHubSource(Source):
    name = NAME
    takes_hooks = True
    forge: GitHubForge

    def __init__(self, config: Config) -> None:
        self.site = GitHub(config)
        self.forge = GitHubForge(self.site)
        self._poster = Poster(self.site)
        self._webhook_secret = secret(WEBHOOK_SECRET).encode()

    async def receive(self, hook: Hook, intake: Intake) -> HookReply:
        body = hook.body
        if not is_signed(body, hook.headers.get("x-hub-signature-256", ""), self._webhook_secret):
            return _UNSIGNED
        if (read := hooks.EVENTS.get(hook.headers.get("x-github-event", ""))) is None:
            return _SKIPPED
        if body.startswith(b"payload="):  # A form is what a new webhook sends by default.
            body = "".join(parse_qs(body.decode()).get("payload", ())).encode()
        payload = hooks.decode(body)
        named = payload.repository.full_name.lower() if payload.repository else ""
        repo = next((name for name in self.site.repos if name.lower() == named), None)
        if not (seen := repo and read(repo, payload)):
            return _SKIPPED
        await reading.store(self.site, intake, seen)
        return _STORED

    async def watch(self, intake: Intake) -> None:
        await poll_forever(self.site, intake)

    async def complete(self, delivery: bytes, intake: Intake) -> list[Incoming]:
        return await reading.complete(self.site, intake, delivery)

    def threads_in(self, text: str, repo: str) -> list[str]:
        linked = places.linked(text, repo, self.site.web_url, self.site.repos)
        return [place.thread(NAME) for place in linked]

    async def react(self, thread: str, anchor: str) -> None:
        await self._poster.react(self._place(thread), anchor)

    async def post(self, message: Outgoing) -> str:
        return await self._poster.post(self._place(message.thread), message)

    async def find(self, message: Outgoing, since: float) -> list[str]:
        return await self._poster.find(self._place(message.thread), message, since)

    async def remove(self, thread: str, receipt: str) -> None:
        await self._poster.remove(self._place(thread), receipt)

    async def check(self) -> list[Finding]:
        return await findings(self.site, self.forge)

    async def close(self) -> None:
        await self.forge.close()
        await self.site.close()

    def _place(self, thread: str) -> Place:
        place = Place.of(thread)
        if place.repo not in self.site.repos:
            raise Refused(f"{place.repo} is no longer in [[repos]]: add it again.")
        return place
