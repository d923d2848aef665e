"""Model calls: within the budget, retried, and each attempt in the log."""

import asyncio
import random
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

import prompts
from contracts.budget import over_budget
from contracts.problems import Problem
from contracts.spending import CallBegun, CallEnded, Usage
from services.runtime import model_provider as provider
from services.runtime.model_messages import Message, Reply, Tool, estimate_tokens, tool, user
from services.runtime.model_provider import Completion, Traits
from services.runtime.model_provider import ModelProblem as ModelProblem
from services.runtime.model_provider import Overflow as Overflow
from services.runtime.service import Service
from services.runtime.settings import Model

RESERVED_OUTPUT_TOKENS = 2_000
LONGEST_BACKOFF_SECONDS = 60


class OverBudget(Problem):
    def __init__(self, budget: Literal["budget", "day_budget"]) -> None:
        whose = "The ticket's" if budget == "budget" else "Today's"
        super().__init__(f"{whose} budget is used: raise it under [budget].")
        self.budget = budget


class Answer(NamedTuple):
    call: str
    """The id of the attempt that succeeded."""
    reply: Reply
    input_tokens: int | None


class Models:
    """One role's model. `chosen` is read at each call, so changed settings take effect."""

    def __init__(self, service: Service, chosen: Callable[[], Model]) -> None:
        self._service = service
        self._chosen = chosen
        self.loading = service.spawn(self._load())
        """Ends when litellm is imported and a missing key shows in the service's problems."""

    async def traits(self) -> Traits:
        await self._loaded()
        return provider.traits(self._chosen())

    async def ask(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        *,
        ticket: str = "",
        cause: str = "",
        keep_request: bool = False,
    ) -> Answer:
        """Raises `OverBudget`, `Overflow`, or `ModelProblem` once retries and fallbacks are spent.

        `keep_request` stores `{"messages": …, "tools": …}` as the call's `request`.
        """
        await self._loaded()
        request = ""
        if keep_request:
            spelled = msgspec.json.encode({"messages": messages, "tools": tools}).decode()
            request = await self._service.texts.put(spelled)
        call = CallBegun(
            id="", cause=cause, model="", reserved=Usage(), ticket=ticket, request=request
        )
        problems = []
        for model in _with_fallbacks(self._chosen()):
            try:
                answer = await self._persist(model, call, messages, tools)
            except Overflow:
                raise
            except ModelProblem as problem:
                problems.append(problem)
                self._service.problems["model"] = str(problems[0])
            else:
                if not problems:
                    self._service.problems.pop("model", None)
                return answer
        raise problems[0]

    async def _loaded(self) -> None:
        if not self.loading.done():
            await asyncio.wait([self.loading])

    async def _load(self) -> None:
        await provider.load()
        try:
            provider.key_for(self._chosen())
        except ModelProblem as problem:
            self._service.problems["model"] = str(problem)
            await self._service.announce()

    async def _persist(
        self, model: Model, call: CallBegun, messages: Sequence[Message], tools: Sequence[Tool]
    ) -> Answer:
        for retry in range(model.retries):
            try:
                return await self._attempt(model, call, messages, tools)
            except ModelProblem as problem:
                if not problem.passing:
                    raise
            pause = min(model.backoff_seconds * 2**retry, LONGEST_BACKOFF_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.75, 1.25))
        return await self._attempt(model, call, messages, tools)

    async def _attempt(
        self, model: Model, call: CallBegun, messages: Sequence[Message], tools: Sequence[Tool]
    ) -> Answer:
        provider.key_for(model)  # Without a key there is no attempt to record.
        input_tokens = estimate_tokens(messages, tools)
        most_tokens = self._affordable(model, call.ticket, input_tokens)
        call = await self.begin(model, call, input_tokens)
        started = time.monotonic()
        try:
            completion = await provider.complete(model, messages, tools, most_tokens)
        except ModelProblem as problem:
            known = Completion(Reply(), 0, 0, 0) if problem.unbilled else Completion(Reply())
            await self.end(model, call, time.monotonic() - started, known, str(problem))
            raise
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # A broker that is gone must not hold up a stop.
                    seconds = time.monotonic() - started
                    await self.end(model, call, seconds, Completion(Reply()), "cancelled")
            raise
        await self.end(model, call, time.monotonic() - started, completion)
        return Answer(call.id, completion.reply, completion.input_tokens)

    def _affordable(self, model: Model, ticket: str, input_tokens: int) -> int | None:
        """A limit on the reply, once a budget has no room for the longest that could come."""
        traits, state, now = provider.traits(model), self._service.state, time.time()
        most = longest = min(traits.longest_reply, traits.window - input_tokens)
        while over_budget(state, ticket, _usage(model, input_tokens, most), now):
            if most <= RESERVED_OUTPUT_TOKENS:
                break
            most = max(most // 2, RESERVED_OUTPUT_TOKENS)
        return most if most < longest else None

    async def begin(self, model: Model, call: CallBegun, input_tokens: int) -> CallBegun:
        """Reserves budget for one attempt, or raises `OverBudget`."""
        service = self._service
        output_tokens = model.max_output_tokens or RESERVED_OUTPUT_TOKENS
        wanted = _usage(model, input_tokens, output_tokens)
        if budget := over_budget(service.state, call.ticket, wanted, time.time()):
            raise OverBudget(budget)
        name = f"call-{secrets.token_hex(8)}"
        call = msgspec.structs.replace(call, id=name, model=model.name, reserved=wanted)
        await service.append(call)
        # Others may have reserved the same remainder meanwhile.
        if budget := over_budget(service.state, call.ticket, Usage(), time.time()):
            await self.end(model, call, 0.0, Completion(Reply(), 0, 0, 0), budget)
            raise OverBudget(budget)
        return call

    async def end(
        self, model: Model, call: CallBegun, seconds: float, used: Completion, error: str = ""
    ) -> None:
        cost = None
        if used.input_tokens is not None and used.output_tokens is not None:
            counts = (used.input_tokens, used.cached_tokens or 0, used.output_tokens)
            cost = provider.traits(model).cost(*counts)
        ended = CallEnded(
            id=call.id.replace("call-", "used-"),
            cause=call.id,
            seconds=round(seconds, 4),
            input_tokens=used.input_tokens,
            cached_tokens=used.cached_tokens,
            output_tokens=used.output_tokens,
            cost=cost,
            error=error,
        )
        await self._service.append(ended)


def _usage(model: Model, input_tokens: int, output_tokens: int) -> Usage:
    cost = provider.traits(model).cost(input_tokens, 0, output_tokens)
    return Usage(input_tokens + output_tokens, cost or 0.0, 1)


def _with_fallbacks(model: Model | None) -> Iterator[Model]:
    while model:
        yield model
        model = model.fallback


async def check(model: Model) -> Traits:
    """Has the model make one real tool call, outside the log. Raises `ModelProblem`."""
    await provider.load()
    ping = tool("ping", "", {"type": "object", "properties": {}})
    completion = await provider.complete(model, [user(prompts.render("check"))], [ping])
    if not any(call.name == "ping" for call in completion.reply.calls):
        raise ModelProblem(f"{model.name} answers but calls no tool: choose a model that does.")
    return provider.traits(model)
