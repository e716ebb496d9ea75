"""A request as the provider got it, and what it says in any API."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from tests.fake_provider import anthropic_messages, gemini, openai_chat, openai_responses

_APIS = {
    "/chat/completions": ("chat", openai_chat),
    "/responses": ("responses", openai_responses),
    "/messages": ("anthropic", anthropic_messages),
    ":generateContent": ("google", gemini),
    ":streamGenerateContent": ("google", gemini),
}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    query: str = ""

    @property
    def _api(self):
        return next((api for ending, api in _APIS.items() if self.path.endswith(ending)), (None, openai_chat))

    @property
    def api(self):
        return self._api[0]

    @property
    def format(self):
        return self._api[1]

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or self.path.endswith(":streamGenerateContent")

    @cached_property
    def messages(self):
        """(role, text). A tool call has the role `call`, its result `tool`, and a picture `image`, with its data."""
        return list(self.format.messages(self.body))

    def said(self, role):
        return [text for speaker, text in self.messages if speaker == role]

    @property
    def results(self):
        """Those of the tools that were called since the newest message."""
        newest = takewhile(lambda message: message[0] != "user", reversed(self.messages))
        return [text for role, text in newest if role == "tool"][::-1]

    @property
    def tokens(self):
        """At four characters a token. A picture counts as a thousand."""
        return sum(1000 if role == "image" else len(text) // 4 for role, text in self.messages)

    def faults(self):
        if not self.api:
            return [f"a request to {self.path}"]
        # Pydantic AI announces a tool each time that it comes or goes.
        system = [text for text in self.said("system") if not text.startswith("The following tool(s)")]
        rules = {
            "a system prompt is repeated": len(system) == len(set(system)),
            "a message is empty": all(text.strip() for role, text in self.messages if role != "tool"),
        }
        return [fault for fault, kept in rules.items() if not kept]
