"""Pings an outside monitor while all is well, so that the monitor can tell when it is not."""

import asyncio
import os
from collections.abc import Callable

import httpx

from services.runtime.redaction import remember
from services.runtime.service import Service

PING_TIMEOUT_SECONDS = 10


async def keep_pinging(service: Service, is_well: Callable[[], bool]) -> None:
    while True:
        limits = service.settings.watchdog
        url = os.environ.get(limits.ping_url_env, "").strip()
        if url and not is_well():
            await asyncio.sleep(limits.look_seconds)
            continue
        if url and (fault := await _ping(url)):
            service.problems["ping"] = (
                f"The outside monitor cannot be pinged ({fault}): check {limits.ping_url_env}."
            )
        else:
            service.problems.pop("ping", None)
        await asyncio.sleep(limits.ping_seconds)


async def _ping(url: str) -> str:
    """What went wrong, in words that do not hold the address."""
    remember(url)
    try:
        async with (
            asyncio.timeout(PING_TIMEOUT_SECONDS),
            httpx.AsyncClient(timeout=None, follow_redirects=True) as client,
            client.stream("GET", url) as response,
        ):
            return "" if response.is_success else f"it answers {response.status_code}"
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        return "its address is not an http or https URL"
    except (httpx.HTTPError, TimeoutError):
        return "it does not answer"
