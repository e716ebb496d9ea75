"""Learns how a Chat Completions reply ended, which the agent SDKs do not pass on.

openai-agents drops the finish reason, so an answer that was cut by its length would look whole. And OpenAI's client
swallows `[DONE]`, so a server that ends with nothing else would look like one whose stream was closed in mid-answer.
"""

import json
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from turnkeep.agents.providers import clients
from turnkeep.agents.providers.faults import BrokenStream, CannotStream, EmptyReply
from turnkeep.agents.providers.gathering import BeforeWrite, gather
from turnkeep.core.endings import Finish

_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"([^"]{1,40})"')
_DONE = re.compile(rb"(?m)^data: ?\[DONE\]")
_TAIL_BYTES = 4096


def finish_of(reason: str | None) -> Finish:
    match (reason or "").lower():
        case "length" | "max_tokens" | "max_output_tokens" | "model_length":
            return "length"
        case "content_filter" | "safety" | "sensitive":
            return "content_filter"
        case "error":
            raise EmptyReply("The reply ended with the finish reason `error`.")
    return "complete"


class ChatEnding:
    def __init__(self, before_write: BeforeWrite | None) -> None:
        self._before_write = before_write
        self.was_seen = False
        self._reason: str | None = None
        self._tail: bytes | None = None
        """The end of the stream so far, once there is one."""

    def watching(self, client: Any) -> Any:
        return clients.watched(client, clients.CHAT_COMPLETIONS, self._watch)

    async def _watch(self, reply: Any) -> None:
        self.was_seen, self._reason, self._tail = True, None, None
        if choices := getattr(reply, "choices", None):
            self._reason = choices[0].finish_reason
        elif response := getattr(reply, "response", None):
            if response.headers.get("content-type", "").lower().startswith("application/json"):
                await reply.close()
                raise CannotStream("The server does not stream.")
            gather(response, self._before_write)
            self._tail, chunks = b"", response.aiter_bytes
            response.aiter_bytes = lambda: self._passing(chunks())

    async def _passing(self, chunks: Any) -> AsyncIterator[bytes]:
        async with aclosing(chunks):
            async for chunk in chunks:
                seen = (self._tail or b"") + chunk
                if reason := _FINISH_REASON.search(seen, max(0, len(seen) - len(chunk) - 100)):
                    self._reason = reason[1].decode(errors="replace")
                self._tail = seen[-_TAIL_BYTES:]
                yield chunk

    def finish(self) -> Finish:
        """Raises if a stream had none of the three endings that servers send."""
        if self._tail is not None and not (self._reason or _DONE.search(self._tail) or self.closing_usage()):
            raise BrokenStream
        return finish_of(self._reason)

    def closing_usage(self) -> dict[str, Any] | None:
        """What the stream's last chunk counted, if that had nothing else."""
        for line in reversed((self._tail or b"").splitlines()):
            with suppress(ValueError):
                match json.loads(line.removeprefix(b"data:")):
                    case {"choices": [_, *_]}:
                        return None
                    case {"usage": dict(usage)}:
                        return usage
        return None
