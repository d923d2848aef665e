"""The runner's copy of a repository. Sandboxes borrow its objects and can only read it."""

import asyncio
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from contracts import ids
from contracts.runner import Prepare
from services.runner import local_clone
from services.runner.refusal import Refusal
from services.runtime.git import GitError, git
from services.runtime.settings import Clone, Repo
from services.runtime.tasks import task_group
from services.sources.protocol import Forge, Remote, SourceError

INSIDE = "/mirror"
_FETCH_SECONDS = 3600
_MOST_PACKS = 100
_REF = re.compile(r"(?![-/.])(?!.*(\.\.|//|/\.|@\{))[^\x00-\x20\x7f~^:?*\[\\]{1,250}(?<![/.])")


@dataclass(frozen=True)
class Tips:
    """Where things stood at the forge when a round began. Empty where there is no such ref."""

    base: str
    """A name; the others are commits."""
    base_commit: str
    trusted: str
    """Of the operator's own base branch, the only code that ever has the open network."""
    pushed: str
    start: str
    stale: bool


class _Fetch(NamedTuple):
    began: float
    repo: Repo
    default_branch: str


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = asyncio.Lock()
        self._opened = False
        self._latest: _Fetch | None = None

    async def fetch(self, forge: Forge, repo: Repo, work: Prepare, clone: Clone | None) -> Tips:
        for name in filter(None, (work.branch, work.base, work.start, repo.base)):
            if not _REF.fullmatch(name):
                raise Refusal("failed", f"`{name[:100]}` cannot be the name of a branch.")
        stale, asked = False, time.monotonic()
        async with self._lock:
            await self._open()
            try:
                default = await self._fetched_since(asked, forge, repo, work)
            except (GitError, SourceError) as error:
                if clone is None:
                    reason = f"{repo.name} cannot be fetched; check its address and access. {error}"
                    raise Refusal("failed", reason) from error
                default, stale = await local_clone.copy_branches(clone, self.path), True
            trusted = repo.base or default
            base = work.base or trusted
            wanted = [f"refs/heads/{name}" for name in (base, trusted, work.branch)]
            commits = await self._resolve([*wanted, _kept_as(work.start or "")])
        for name, commit in ((base, commits[0]), (trusted, commits[1])):
            if not commit:
                missing = f"branch `{name}`" if name else "default branch"
                remedy = "push a commit to it, or set the repository's `base`"
                raise Refusal("failed", f"{repo.name} has no {missing}: {remedy}.")
        if work.start and not commits[3]:
            raise Refusal("failed", f"{work.start} of {repo.name} cannot be fetched.")
        return Tips(base, commits[0], commits[1], commits[2], commits[3], stale)

    async def head_of(self, clone: Clone) -> str:
        async with self._lock:
            return await local_clone.copy_head(clone, self.path)

    async def _open(self) -> None:
        if self._opened:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        # Only this process writes here, so any lock is one that a crash left.
        for lock in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
            lock.unlink(missing_ok=True)
        await git(self.path, "init", "--quiet", "--bare", "--template=")
        self._opened = True

    async def _fetched_since(self, asked: float, forge: Forge, repo: Repo, work: Prepare) -> str:
        """Tickets that queue behind one fetch share the next, which is as fresh as their own."""
        latest = self._latest
        if work.start or not (latest and latest.began > asked and latest.repo == repo):
            began = time.monotonic()
            default = await self._from_forge(await forge.remote(repo, write=False), repo, work)
            latest = self._latest = _Fetch(began, repo, default)
        return latest.default_branch

    async def _from_forge(self, remote: Remote, repo: Repo, work: Prepare) -> str:
        """Returns the default branch, if it is needed."""
        refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        refspecs += [f"+{work.start}:{_kept_as(work.start)}"] if work.start else []
        fetching = git(
            self.path,
            *("fetch", "--quiet", "--prune", "--keep", "--no-auto-gc", "--no-write-fetch-head"),
            # Without it, git skips every branch of a shallow clone, and calls that a success.
            *("--update-shallow", "--", remote.url, *refspecs),
            environment=remote.env,
            timeout_seconds=_FETCH_SECONDS,
        )
        async with task_group() as group:
            group.create_task(fetching)
            asking = None if repo.base else group.create_task(self._default_branch(remote))
        if len(list(self.path.glob("objects/pack/*.pack"))) > _MOST_PACKS:
            await git(self.path, "repack", "-adq", "--keep-unreachable")
            await git(self.path, "pack-refs", "--all")
        return asking.result() if asking else ""

    async def _default_branch(self, remote: Remote) -> str:
        arguments = ("ls-remote", "--symref", "--", remote.url, "HEAD")
        listed = await git(self.path, *arguments, environment=remote.env)
        found = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listed, re.MULTILINE)
        return found[1] if found else ""

    async def _resolve(self, refs: list[str]) -> list[str]:
        asked = "".join(f"{ref}\n" for ref in refs).encode()
        found = await git(self.path, "cat-file", "--batch-check=%(objectname)", stdin=asked)
        return ["" if " " in line else line for line in found.split("\n")]


def _kept_as(start: str) -> str:
    return f"refs/starts/{ids.digest(start)}"
