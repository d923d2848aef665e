"""The one model that every design asks. It is always right, and its delay follows its tokens."""

import json
import random
import re
import time
from collections import defaultdict
from dataclasses import replace

from tests.bench.scheduling.workload import words
from tests.standins.model import (
    BYTES_A_TOKEN,
    CACHE_UNIT_TOKENS,
    ScriptedModel,
    call,
    report,
    shell,
)

FIRST_TOKEN_SECONDS = 0.6
TOKENS_A_SECOND = {
    "prompt_cache_hit_tokens": 100_000,
    "prompt_cache_miss_tokens": 5_000,
    "completion_tokens": 60,
}
THOUGHT_WORDS = 20
"""Of reasoning, for each item that it judges and each step that it takes."""
RESULT_WORDS = 50

WORK = re.compile(r"(Work|On work|Stop work|Result of work) (\d+):")
FINISHED = re.compile(r"finished (\d+\.\d+)")


def thinking(reply, thoughts=1):
    return replace(reply, reasoning=words(random.Random(0), THOUGHT_WORDS * thoughts))


def result_of(work):
    return f"Result of work {work}: {words(random.Random(work), RESULT_WORDS)}"


def items_in(request):
    lines = request.messages[-1]["content"].splitlines()
    return [json.loads(line) for line in lines if line.startswith('{"item"')]


class Model(ScriptedModel):
    """`pace` is how many scripted seconds pass in a real one."""

    def __init__(self, lengths, pace=1):
        super().__init__(router=self._route, worker=self._work)
        self.pace = pace
        self.scripted = defaultdict(set)
        """For each work, the stretches of real time in which the model or its command was busy."""
        self._lengths = lengths
        self._cache = set()

    def command(self, work):
        return shell(f"sleep {self._lengths[work] / self.pace:.4f}; echo finished $EPOCHREALTIME")

    def reckon(self, request, reply):
        """The completion, and the scripted seconds that it takes."""
        completion = super().completion(request, reply)
        seconds = sum(request.usage[kind] / rate for kind, rate in TOKENS_A_SECOND.items())
        return completion, FIRST_TOKEN_SECONDS + seconds

    def completion(self, request, reply):
        completion, seconds = self.reckon(request, reply)
        end = request.time + seconds / self.pace
        about = json.dumps(items_in(request)) if request.role == "router" else request.text
        for _, work in WORK.findall(about):
            self.scripted[int(work)].add((request.time, end))
        time.sleep(max(0, end - time.time()))
        return completion

    def _route(self, request):
        decisions = [self._decide(item, request) for item in items_in(request)]
        return thinking(call("decide", decisions=decisions), len(decisions))

    def _decide(self, item, request):
        decision = {"item": item["item"], "action": "ignore", "reason": "Nothing here is work."}
        if not (found := WORK.match(item["text"])):
            return decision
        kind, title = found[1], f"Work {found[2]}"
        if kind == "Work":
            return decision | {"action": "accept", "reason": "It asks for work.", "title": title}
        decision["reason"] = "It is about that work."
        if kind == "Result of work":
            return decision | {"action": "answer", "text": item["text"]}
        ticket = re.search(rf'"id":"(T-\d+)".*?"title":"{title}".*', request.text)
        if ticket is None or '"stage":"stopped"' in ticket[0]:  # Two threads changed places.
            return decision | {"action": "answer", "text": "No such work is under way."}
        return decision | {"action": "attach" if kind == "On work" else "stop", "ticket": ticket[1]}

    def _work(self, request):
        work = int(WORK.search(request.text)[2])
        if "Stop work" in request.news:
            return thinking(call("hand_back", reason="It asks to stop."))
        if request.turn == 0:
            return thinking(self.command(work))
        if not (finished := FINISHED.search(request.text)):
            return thinking(report("waiting", ""))
        end = float(finished[1])
        self.scripted[work].add((end - self._lengths[work] / self.pace, end))
        return thinking(report("ready", result_of(work)))

    def _usage(self, request, message):
        """The cache forgets nothing and also holds replies: the best case for a long transcript."""
        reply = json.dumps(message, ensure_ascii=False).encode()
        units = list(_prefixes(request.prompt + reply))
        tokens = len(request.prompt) // BYTES_A_TOKEN
        with self._lock:
            hits = sum(unit in self._cache for unit in units[: tokens // CACHE_UNIT_TOKENS])
            self._cache.update(units)
        cached = hits * CACHE_UNIT_TOKENS
        return {
            "prompt_tokens": tokens,
            "completion_tokens": len(reply) // BYTES_A_TOKEN,
            "prompt_cache_hit_tokens": cached,
            "prompt_cache_miss_tokens": tokens - cached,
            "prompt_tokens_details": {"cached_tokens": cached},
        }


def _prefixes(data):
    """A hash of all up to the end of each whole unit."""
    size, chain = CACHE_UNIT_TOKENS * BYTES_A_TOKEN, 0
    for end in range(size, len(data) + 1, size):
        yield (chain := hash((chain, data[end - size : end])))
