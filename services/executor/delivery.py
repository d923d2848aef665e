"""Takes a worker's report: objects to it, or commits, verifies and ends the round."""

import asyncio
import time

from contracts import runner as wire
from contracts import steps, walls
from contracts.tickets import Message, Ticket
from services.executor import inputs, jobs, results, tools, workbench
from services.executor.results import Result, refusal
from services.executor.rounds import Round
from services.executor.words import said
from services.runtime.hands import RunnerRefused
from services.runtime.redaction import redact

_WITH_CHANGE = ("ready", "blocked", "failed")
_MOMENTS_OF_GRACE = 5
_SUBJECT_CHARACTERS = 72


class Objection(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


async def deliver(round: Round, job: str, report: tools.Report, saw: int) -> Result | None:
    """None once the round has ended; otherwise what to tell the worker.

    `job` is unique to this report, and `saw` is the last step that the worker had been shown.
    """
    await round.prepared()
    try:
        _check_words(round, report)
        if report.state == "waiting":
            await _wait(round, report, saw)
        else:
            await _conclude(round, job, report, saw)
    except Objection as objection:
        return objection.result
    except RunnerRefused as refused:
        if refused.cause != "unfinished":
            raise
        return refusal("cannot_commit", reason=str(refused))
    return None


def is_new(ticket: Ticket, committed: wire.Committed) -> bool:
    """Whether the commit holds something that people have not been given."""
    if not committed.bundle_bytes or committed.commit == ticket.delivered:
        return False
    if ticket.publish and committed.commit == ticket.publish.change.commit:
        return True  # Its delivery failed, perhaps after the push.
    pull = inputs.anothers_pull(ticket)
    if committed.on_forge or (pull and committed.commit == pull.head):
        return False
    is_merged = ticket.pull is not None and ticket.pull.state == "merged"
    takes_all_back = bool(ticket.delivered) and not is_merged
    return bool(committed.files) or takes_all_back


def _check_words(round: Round, report: tools.Report) -> None:
    ticket = round.assignment.ticket
    asked = any(
        isinstance(each.content, Message) and each.content.role == "request"
        for each in ticket.asks(ticket.heard)
    )
    needs_words = {
        "ready": asked and ticket.mandate.strength == "explicit",
        "waiting": bool(report.minutes or report.ticket),
    }.get(report.state, True)
    if needs_words and not report.message.strip():
        raise Objection(refusal("needs_message"))


def _object_once(round: Round, objection: str, text: str) -> None:
    if objection not in round.assignment.transcript.objections:
        raise Objection(Result(text, failed=True, objection=objection))


async def _wait(round: Round, report: tools.Report, saw: int) -> None:
    assignment, transcript = round.assignment, round.assignment.transcript
    ticket, awaited = assignment.ticket, assignment.service.state.tickets.get(report.ticket)

    def has_news() -> bool:
        return transcript.last_job_end > saw

    if report.ticket and not (awaited and _may_wait_for(round, awaited)):
        raise Objection(refusal("cannot_wait_for", ticket=report.ticket))
    if transcript.delegates:  # They call the model, so the ticket keeps its slot.
        await assignment.until(lambda: has_news() or assignment.is_called)
        raise Objection(Result(said("news")))
    if not (ticket.jobs or report.minutes or report.ticket or has_news()):
        _object_once(round, "idle", said("nothing_to_wait_for"))
    until = time.time() + report.minutes * 60 if report.minutes else 0.0
    words = await _words(round, report)
    if not await round.end(
        has_news, state="waiting", until=until, waits_for=report.ticket, **words
    ):
        raise Objection(Result(said("news")))


def _may_wait_for(round: Round, awaited: Ticket) -> bool:
    """Not for one that, through others, waits for this one."""
    ticket, tickets = round.assignment.ticket, round.assignment.service.state.tickets
    chain, link = {ticket.id}, awaited
    while link.id not in chain:
        chain.add(link.id)
        if link.stage != "waiting" or not link.report or link.report.waits_for not in tickets:
            return walls.of_ticket(ticket).reads_ticket(awaited)
        link = tickets[link.report.waits_for]
    return False


async def _conclude(round: Round, job: str, report: tools.Report, saw: int) -> None:
    assignment, transcript = round.assignment, round.assignment.transcript
    earlier, is_silent = assignment.ticket.report, not (report.message.strip() or report.remarks)
    if transcript.last_surprise > saw:
        raise Objection(Result(said("news")))
    if report.state == "ready":
        await _let_jobs_end(round, saw)
    for each in (
        list(transcript.delegates) if report.state == "question" else assignment.ticket.jobs
    ):
        await jobs.kill(assignment, each)
    words, state, change = await _words(round, report), report.state, None
    # A "thanks" must not deliver the half-done work behind an open question.
    leaves_it_open = is_silent and earlier is not None and earlier.state == "question"
    if state in _WITH_CHANGE and not leaves_it_open:
        try:
            change = await _change(round, job, report)
        except RunnerRefused as refused:
            if refused.cause != "unfinished" or state == "ready":
                raise  # Whoever gives up must be able to say so, even in mid-merge.
    if change and state == "ready" and change.verified == "failed" and not change.base_fails:
        state = "failed"
    await round.end(state=state, change=change, **words | _hosts(round))


async def _let_jobs_end(round: Round, saw: int) -> None:
    """A young job is likely about to end, and an old one to be a server."""
    assignment, transcript = round.assignment, round.assignment.transcript
    if transcript.job_started:
        grace = _MOMENTS_OF_GRACE * assignment.service.settings.workers.job_after_seconds
        seconds = max(transcript.job_started.values()) + grace - time.time()
        await assignment.until(lambda: not transcript.job_started, seconds)
    if running := list(transcript.job_started):
        _object_once(round, f"jobs {running[-1]}", said("jobs_still_run", jobs=running))
    elif transcript.last_job_failure > saw:
        raise Objection(Result(said("news")))


async def _change(round: Round, job: str, report: tools.Report) -> steps.Change | None:
    assignment, texts = round.assignment, round.assignment.texts
    work = wire.Commit(await _commit_message(round, report))
    try:
        committed = await round.use(lambda hands: hands.commit(f"{job}-commit", work))
    finally:
        await assignment.hands.acknowledge(f"{job}-commit")  # Committing again does no harm.
    if not is_new(assignment.ticket, committed):
        return None
    if not report.message.strip():
        raise Objection(refusal("unexplained_change", files=committed.files))
    await results.store_files(assignment, committed.files)
    verified = await _verify(round, f"{job}-verify", committed.commit)
    base_fails = None
    if not _passes(verified):
        if report.state == "ready":
            output = results.of_checks(verified.failures + verified.checks, await assignment.room())
            text = said("verify_failed", commit=committed.commit[:7], output=output)
            _object_once(round, f"verify {committed.commit}", text)
        at_base = await _verify(round, f"{job}-base", committed.commit, at_base=True)
        base_fails = not _passes(at_base)
    passed = "\n".join(" ".join(c.command.split()) for c in verified.checks if c.outcome.passed)
    assert assignment.transcript.began
    return steps.Change(
        commit=committed.commit,
        base_commit=committed.base,
        base_branch=assignment.transcript.began.base_branch,
        bundle=await texts.put_blob(await round.use(lambda hands: hands.bundle(committed))),
        files=committed.files[: results.MOST_FILES_KEPT],
        lines=committed.added_lines + committed.removed_lines,
        verified="failed" if base_fails is not None else "passed" if passed else "unchecked",
        base_fails=base_fails,
        passed_commands=await texts.put(passed),
    )


def _passes(verified: wire.Verified) -> bool:
    """Checks that never ran because their `setup` failed have not passed."""
    return verified.passed and bool(verified.checks or not verified.failures)


async def _verify(round: Round, job: str, commit: str, *, at_base: bool = False) -> wire.Verified:
    job = f"{job}-{commit[:12]}"
    verified = await round.use(lambda hands: hands.verify(job, commit, at_base=at_base))
    await round.assignment.hands.acknowledge(job)
    return verified


async def _commit_message(round: Round, report: tools.Report) -> str:
    ticket, message = round.assignment.ticket, report.message.strip()
    title = "" if ticket.delivered else await round.assignment.texts.get(ticket.title)
    subject = " ".join((report.title or title or message or ticket.id).split())
    if len(subject) > _SUBJECT_CHARACTERS:
        subject = subject[: _SUBJECT_CHARACTERS - 1] + "…"
    body = "" if message == subject else message
    return redact(f"{subject}\n\n{body}".strip()).replace("\0", "")


async def _words(round: Round, report: tools.Report) -> dict[str, object]:
    put = round.assignment.texts.put
    pictures = []
    for path in report.pictures:
        image = await round.use(lambda hands: hands.read(path))  # noqa: B023
        if not isinstance(image, wire.Image):
            raise Objection(refusal("not_a_picture", path=path))
        pictures.append(await workbench.kept_image(round, path, image))
    options = "\n".join(" ".join(each.split()) for each in report.options if each.strip())
    fields = {"message": report.message, "title": report.title, "details": report.details}
    fields["options"] = options if report.state == "question" else ""
    stored = await asyncio.gather(*(put(text.strip()) for text in fields.values()))
    remarks = [
        steps.Remark(text=await put(r.text), comment=str(r.comment), path=r.path, line=r.line)
        for r in report.remarks
    ]
    return dict(zip(fields, stored, strict=True), pictures=tuple(pictures), remarks=tuple(remarks))


def _hosts(round: Round) -> dict[str, object]:
    return {"refused_hosts": tuple(round.assignment.transcript.refused_hosts)[:20]}
