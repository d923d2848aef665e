"""What the tests of each source share."""

from contextlib import asynccontextmanager

from services.ingest.inbox import Inbox
from services.ingest.intake import SourceIntake
from services.sources.protocol import Outgoing
from services.sources.registry import open_config, open_sources
from tests.support.system import PATIENT, write_config


@asynccontextmanager
async def alone(name, folder, settings):
    """A source with no system around it, as the courier and `doctor` use it."""
    async with open_sources(open_config(write_config(folder, settings))) as sources:
        yield sources[name]


def intake_of(system, source):
    ingest = system.services["ingest"]
    return SourceIntake(ingest, Inbox(ingest), source)


def a_message(thread, text="Done.", **more):
    fields = {"marker": "msg-1", "purpose": "result", "language": "en", "ticket": "T-1"}
    return Outgoing(thread=thread, text=text, **fields | more)


def story_settings(model, **courier):
    courier = {"retry_seconds": 0.1, **courier}
    return {"models": model.settings, "workers": PATIENT, "courier": courier}


class Operator:
    """Answers `init` by key, less the source's name. A choice is given by value or by label."""

    def __init__(self, on_told=lambda text: None, **answers):
        self.answers, self.told, self._on_told = answers, "", on_told

    def tell(self, text):
        self.told += f"{text}\n"
        self._on_told(text)

    def ask(self, key, question, default="", *, secret=False):
        return self.answers.get(key.partition("-")[2].replace("-", "_"), default)

    def choose(self, key, question, choices):
        answer = self.ask(key, question)
        return answer if answer in choices else next(v for v in choices if answer in choices[v])

    def choose_many(self, key, question, choices):
        return [value for value, label in choices.items() if label in self.ask(key, question, ())]
