"""Takes texts and blobs out of the store. The events that name them stay."""

import itertools
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from nats.aio.client import Client

from contracts import erasure, events
from contracts.envelope import ERASED
from contracts.oversight import Erased
from contracts.problems import Problem
from contracts.state import SECONDS_A_DAY
from contracts.triggers import Trigger
from services.runtime import feed, history, streams
from services.runtime.glance import current_state
from services.runtime.log import Log
from services.runtime.settings import Settings
from services.runtime.texts import Texts, subject_of, text_id_of

_TEXTS_IN_AN_EVENT = 5_000


class Doomed(NamedTuple):
    texts: list[str]
    tickets: list[str] = []
    """Those that lose part of their transcript."""


async def quotes_of(connection: Client, settings: Settings, trigger_id: str) -> Doomed:
    message = await Log(connection, "operator").get(trigger_id, Trigger)
    if message is None:
        raise Problem(f"`{trigger_id}` is no message: find its id (tr-…) with `superagent search`.")
    found = await _trace(connection, message, [message.text], ())
    if found.retold or found.tickets:
        found = await _trace(connection, message, [message.text, *found.retold], found.tickets)
    for ticket in (await current_state(connection, settings)).live_tickets():
        if ticket.id in found.tickets and (ticket.at_work or ticket.jobs):
            raise Problem(
                f"{ticket.id} is at work and could repeat it: "
                f"run `superagent stop {ticket.id}`, then erase."
            )
    # Its own text goes last, so that a run that was cut off can find the quotes again.
    texts = sorted(found.texts, key=lambda each: (each == message.text, each))
    return Doomed(texts, sorted(found.tickets))


async def _trace(
    connection: Client, message: Trigger, quoted: list[str], tickets: Iterable[str]
) -> erasure.Erasure:
    texts = await Texts(connection, "operator").get_all(*quoted)
    signs = {message.id.encode()}.union(*map(erasure.signs_of_a_quote, texts))
    names = set[bytes]().union(*(erasure.spellings(f'"{ticket}"') for ticket in tickets))
    quoting, boards = set(), set()
    async for stored in feed.read(connection, streams.TEXTS):
        if any(sign in stored.data for sign in signs):
            quoting.add(text_id_of(stored.subject))
        elif any(name in stored.data for name in names):
            boards.add(text_id_of(stored.subject))
    found = erasure.Erasure(message, quoting, boards)
    subject = events.subject("ingest", found.first_version)
    first = await streams.fetch(connection, streams.LOG, subject)
    async for _, event in history.read(connection, first.seq - 1 if first else 0):
        found.see(event)
    return found


async def older_than(connection: Client, settings: Settings, days: float) -> Doomed:
    state = await current_state(connection, settings)
    found = erasure.Expiry(state, time.time() - days * SECONDS_A_DAY)
    async for _, event in history.read(connection):
        found.see(event)
    return Doomed(sorted(found.texts))


async def remove(connection: Client, doomed: Doomed, *, expired: bool) -> None:
    """An erased text is overwritten on disk. An expired one is only dropped, which is quicker."""
    log = Log(connection, "operator")
    for start in range(0, len(doomed.texts), _TEXTS_IN_AN_EVENT):
        texts = tuple(doomed.texts[start : start + _TEXTS_IN_AN_EVENT])
        event = Erased(id=f"erased-{secrets.token_hex(8)}", texts=texts, expired=expired)
        # Either way a run that was cut off can be repeated: quotes are found by what is still
        # stored, and old texts by what is not yet recorded.
        if not expired:
            await log.append(event)
        for each in texts:
            await _remove_one(connection, each, overwrite=not expired)
        if expired:
            await log.append(event)


async def _remove_one(connection: Client, stored_id: str, *, overwrite: bool) -> None:
    subject = subject_of(stored_id)
    assert subject
    if subject.startswith("blob."):
        for number in itertools.count():
            if not await _delete(connection, streams.BLOBS, f"{subject}.{number}", overwrite):
                return
    await _delete(connection, streams.TEXTS, subject, overwrite)
    if overwrite:  # Or a redelivery of the message would store its text again.
        await streams.create(connection, subject, ERASED.encode())


async def _delete(connection: Client, stream: str, subject: str, overwrite: bool) -> bool:
    stored = await streams.fetch(connection, stream, subject)
    if stored:
        await streams.delete(connection, stream, stored.seq, overwrite=overwrite)
    return stored is not None
