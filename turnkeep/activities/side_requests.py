"""The two requests that turnkeep makes of an agent's model on its own account: a summary and a title."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Literal

from turnkeep.agents.protocol import Adapter
from turnkeep.agents.run import Run
from turnkeep.core import prompts, titles
from turnkeep.core.journal import Call, Step
from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.text import clean
from turnkeep.core.usage import Usage
from turnkeep.core.window import History, summarized, window
from turnkeep.store import attempts
from turnkeep.store.attempts import Claim
from turnkeep.store.database import Store

logger = logging.getLogger("turnkeep")

_REQUESTS = {"summary": (prompts.SUMMARY_INSTRUCTIONS, 2000, 90), "title": (prompts.TITLE_INSTRUCTIONS, 500, 30)}
"""Instructions, most tokens and most seconds. A reasoning model spends tokens before it writes a word."""


async def _request(adapter: Adapter, kind: Literal["title", "summary"], prompt: str) -> tuple[Call, Usage] | None:
    instructions, tokens, seconds = _REQUESTS[kind]
    began, failed = time.monotonic(), False
    try:
        async with asyncio.timeout(seconds):
            if (reply := await adapter.complete(instructions, prompt, tokens)) is None:
                return None
    except Exception as error:
        logger.warning("A %s request failed: %s", kind, type(error).__name__)
        reply, failed = (type(error).__name__, Usage()), True
    return Call(kind, kind, kind, "", clean(reply[0]), failed, round(time.monotonic() - began, 3)), reply[1]


async def summarize(store: Store, claim: Claim, adapter: Adapter, history: History, run: Run) -> None:
    """Fold the oldest turns into the summary. If that fails, the run keeps its trimmed window."""
    if not (made := await _request(adapter, "summary", prompts.summary_request(run.window))):
        return
    call, usage = made
    text = "" if call.failed else titles.without_reasoning(call.result or "").strip()
    # The log outlives a summary, which holds older turns than this one, so the text stays out of it.
    run.recorder.log(Call(call.key, call.kind, call.name, "", "" if text else "no summary", not text, call.seconds))
    run.meter(call.key, Step(b"", usage=usage))
    if text:
        summary = summarized(history, run.window, text)
        with suppress(TurnkeepError):  # if the turn was stopped, its next write finds that out
            await store.write(attempts.save_summary, claim, summary)
            rest = [pair for pair in claim.pairs if pair.number > summary.through]
            run.window = window(history, rest, claim.earlier, claim.pins, summary)


async def entitle(store: Store, claim: Claim, adapter: Adapter, may_begin: asyncio.Event) -> None:
    await may_begin.wait()  # a model that serves one request at a time must give the answer's first token first
    if made := await _request(adapter, "title", prompts.title_request(claim.message)):
        call, usage = made
        title = None if call.failed else titles.from_model(call.result or "")
        with suppress(TurnkeepError):  # the opening words stand
            await store.write(attempts.save_title, claim.turn, title, usage, call)
