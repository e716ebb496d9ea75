"""The two requests that turnkeep makes of an agent's model on its own account: a summary and a title."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from turnkeep.agents.protocol import Adapter, SideRequest
from turnkeep.agents.replies import ModelRequest
from turnkeep.agents.run import Run
from turnkeep.core import prompts, titles
from turnkeep.core.journal import Call, Step
from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.retention import Retention
from turnkeep.core.text import clean
from turnkeep.core.usage import Usage
from turnkeep.core.window import History, Summary, summarized
from turnkeep.services.turns import attempts
from turnkeep.services.turns.attempts import Claim
from turnkeep.store.database import Store

logger = logging.getLogger("turnkeep")

_REQUESTS = {"summary": (prompts.SUMMARY_INSTRUCTIONS, 2000, 90), "title": (prompts.TITLE_INSTRUCTIONS, 500, 30)}
"""Instructions, most tokens and most seconds. A reasoning model spends tokens before it writes a word."""


class _Made(NamedTuple):
    text: str
    """Empty unless the reply is whole, and is text alone."""
    usage: Usage
    seconds: float


async def _request(adapter: Adapter, run: Run, kind: Literal["title", "summary"], prompt: str) -> _Made | None:
    instructions, tokens, seconds = _REQUESTS[kind]
    began, request, text = time.monotonic(), ModelRequest(), ""
    try:
        async with asyncio.timeout(seconds):
            reply = await adapter.complete(SideRequest(run.context, instructions, prompt, tokens), request)
        if reply is None:
            return None
        if request.finish == "complete" and not request.has_calls:
            text = titles.without_reasoning(clean(reply)).strip()
    except Exception as error:
        logger.warning("A %s request failed: %s", kind, type(error).__name__)
    return _Made(text, request.usage, round(time.monotonic() - began, 3))


async def summarize(store: Store, claim: Claim, adapter: Adapter, history: History, run: Run) -> Summary | None:
    """Fold the oldest turns into the summary. If that fails, the run keeps its trimmed window."""
    retention = Retention.of(claim.tenant, claim.turn.created_at)
    # A summary lasts as long as its turns do, so it must not hold what goes sooner.
    prompt = prompts.summary_request(run.window, with_results=not retention.turns_outlive_log)
    if not (made := await _request(adapter, run, "summary", prompt)):
        return None
    text = "" if titles.is_refusal(made.text) else made.text
    # The log outlives a summary, which holds older turns than this one, so the text stays out of it.
    run.recorder.log(Call("summary", "summary", "summary", "", "" if text else "no summary", not text, made.seconds))
    run.journal.add(f"summary-{run.journal.digest(run.context.turn_id)}", Step(b"", usage=made.usage))
    if text:
        summary = summarized(history, run.window, text)
        with suppress(TurnkeepError):  # if the turn was stopped, its next write finds that out
            await store.write(attempts.save_summary, claim, summary)
            return summary
    return None


async def generate_title(store: Store, claim: Claim, adapter: Adapter, run: Run, has_spoken: asyncio.Event) -> None:
    message = await asyncio.shield(run.accepted_message)  # what a guardrail blocks or a hook takes out is not sent
    await has_spoken.wait()  # a model that serves one request at a time must give the answer's first token first
    if made := await _request(adapter, run, "title", prompts.title_request(message)):
        title = titles.from_model(made.text)
        call = Call("title", "title", "title", "", title or "no title", not title, made.seconds)
        with suppress(TurnkeepError):  # the opening words stand
            await store.write(attempts.save_title, claim.turn, title, made.usage, call)
