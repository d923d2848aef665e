"""The questions about the models."""

import os

import msgspec

from contracts.problems import Problem
from services.admin.init.answers import Answers
from services.admin.providers import PROVIDERS, provider_with_a_key
from services.runtime import model_provider, models
from services.runtime.settings import Model
from services.sources.plugin import SetUp

# A provider's key must not go to another server only because both speak one protocol.
_OWN_SERVERS_KEY = "MODEL_API_KEY"
_Tables = dict[str, dict[str, str]]


async def ask_models(answers: Answers) -> SetUp:
    """Each model makes a tool call, unless the operator has no key yet."""
    tables = _ask_names(answers)
    await model_provider.load()
    keys: dict[str, str] = {}
    typed: dict[str, str] = {}
    working: set[Model] = set()
    for table in tables.values():
        model = _model(table)
        variable = _OWN_SERVERS_KEY if model.api_base else model_provider.key_name(model)
        known = os.environ.get(variable, "").strip()
        if variable not in keys:
            question = f"{variable} (Enter: {'the one that is set' if known else 'none for now'})"
            keys[variable] = answers.ask(variable, question, secret=True)
        key = keys[variable]
        if key != known:
            typed[variable] = key
        if key and model.api_base:
            table["api_key_env"] = variable
        if (key or model.api_base) and model not in working:
            await _try(_model(table), variable, key)
            working.add(model)
            answers.tell(f"{model.name} works.")
    return SetUp(tables, typed)


def _ask_names(answers: Answers) -> _Tables:
    suggested = provider_with_a_key() or PROVIDERS[0]
    worker = answers.ask("model", "Model for the work (any litellm name)", suggested.worker)
    router = next((each.router for each in PROVIDERS if each.worker == worker), "")
    address = ""
    if not router or answers.is_given("api-base", "router-model"):
        address = answers.ask("api-base", "Its address, if it is not at its provider")
        router = answers.ask("router-model", "A cheap model to sort messages", router or worker)

    def table(name: str) -> dict[str, str]:
        if not address:
            return {"name": name}
        # Most servers of one's own speak OpenAI's protocol.
        return {"name": name if "/" in name else f"openai/{name}", "api_base": address}

    return {"router": table(router), "worker": table(worker)}


def _model(table: dict[str, str]) -> Model:
    try:
        return msgspec.convert(table, Model)
    except msgspec.ValidationError:
        raise Problem(
            "A model's name has no spaces, and its address begins with http: correct them."
        ) from None


async def _try(model: Model, variable: str, key: str) -> None:
    before = os.environ.get(variable, "")
    os.environ[variable] = key
    try:
        await models.check(model)
    except Problem as problem:
        # With no key yet, the table names no variable, and the sentence names the provider's.
        raise Problem(str(problem).replace(model_provider.key_name(model), variable)) from problem
    finally:
        os.environ[variable] = before
