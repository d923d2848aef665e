"""A team in a stand-in Feishu, with the real services listening to it."""

from contextlib import asynccontextmanager

from contracts.triggers import Trigger
from services.sources.feishu import places
from services.sources.feishu.messages import from_event
from services.sources.protocol import Outgoing
from services.sources.registry import open_config, open_sources
from tests.support.repositories import make_repository
from tests.support.system import SPINE, running, write_config

REPO = "acme/widgets"
UNHURRIED = {"confirm_after_seconds": 3600, "job_after_seconds": 60}
"""So that a slow machine brings no confirmation and no job that a script does not expect."""


class Team:
    """Mia may start work. Pat and Lee are her colleagues, and Guest is of another organisation."""

    def __init__(self, feishu, folder):
        self.feishu, self.folder = feishu, folder
        self.mia, self.pat, self.lee = map(feishu.person, ("Mia", "Pat", "Lee"))
        self.guest = feishu.person("Guest", tenant="tenant-other")
        self.group = feishu.group("Product", self.mia, self.pat, self.lee)

    def section(self, read="mentions", **changes):
        chats = [{"id": self.group.id, "repo": REPO, "read": read}]
        return {"api_url": self.feishu.url, "allow": [self.mia.id], "chats": chats} | changes

    def settings(self, more=(), **section):
        repos = [{"name": REPO, "forge": "local", "clone_url": str(self.folder / "origin")}]
        return {"repos": repos, "feishu": self.section(**section), **dict(more)}

    @asynccontextmanager
    async def running(self, roles=("ingest",), more=(), transport="webhook", **section):
        """Over HTTP unless told otherwise, because the SDK takes seconds to load."""
        settings = self.settings(more, transport=transport, **section)
        async with running(self.folder, settings, roles) as self.system:
            if transport == "webhook":
                self.feishu.webhook_url = f"{self.system.hooks_url}/feishu"
            else:
                await self.feishu.connected()
            await self.feishu.until(lambda: self.feishu.calls("scopes"))
            yield self.system

    def at_work(self, model, more=(), **section):
        """Every service, on a repository of the local forge unless `more` has `repos`."""
        make_repository(self.folder / "origin", {"app.txt": "old\n"})
        more = {"models": model.settings, "workers": UNHURRIED, **dict(more)}
        return self.running(SPINE, more, **section)

    @asynccontextmanager
    async def source(self, **section):
        """The source alone, as the courier and `doctor` use it."""
        config = open_config(write_config(self.folder, self.settings(**section)))
        async with open_sources(config) as sources:
            yield sources["feishu"]

    async def say(self, person, text, **place):
        return await self.feishu.say(self.group, person, text, **place)

    async def trigger(self, message):
        name = places.trigger_of(message.id)
        return await self.system.until(lambda: self.triggers.get(name))

    async def words(self, message):
        """Its trigger's text and context."""
        trigger = await self.trigger(message)
        return await self.system.texts.get_all(trigger.text, trigger.context)

    async def drain(self):
        """A chat is read in order, so all before a last message has been read when that has."""
        await self.trigger(await self.say(self.lee, "ok"))

    @property
    def triggers(self):
        return {each.id: each for each in self.system.of(Trigger)}

    @property
    def problem(self):
        return " ".join(self.system.services["ingest"].problems.values())


def reply_to(message, **fields):
    asked = from_event(message.as_event())
    usual = {"marker": "fx-1", "purpose": "result", "language": "en", "text": "Done."}
    return Outgoing(
        thread=places.thread_of(asked.chat, asked.root or asked.id),
        anchor=str(places.Anchor.at(asked)),
        **usual | fields,
    )


def on_cue(cues):
    """A worker's script: the reply to the first cue that its latest inputs hold."""

    def script(request):
        reply = next(reply for cue, reply in cues.items() if cue in request.news)
        return reply() if callable(reply) else reply

    return script
