"""What a test has the provider answer, in no API's own form."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Reply:
    text: str | Sequence[str] = ()
    """The text, or its chunks."""
    calls: Sequence[tuple[str, dict]] = ()
    """Tools to call. Like some real providers, it numbers their IDs afresh in each reply."""
    reasoning: str = ""
    status: int = 200
    ending: str = "finish"
    """Or, after the text: `hang` until the client leaves, `drop` the connection, or end the body `early`.

    A reply that is not streamed does so halfway through its JSON.
    """
    before_ending: Callable[[], Awaitable] | None = None
    """Awaited between the text and that."""
    last_words: Sequence[str] = ()
    """Data to send in place of a proper ending."""
    finish: str | None = None
    """`length`, `content_filter` or `error`, which each API says in its own words."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None
    """Sent as it is, as HTML unless `headers` has a content-type."""
    as_parts: bool = False
    """In Chat Completions: `content` is a list of thinking and text parts, as Mistral's is."""
    cache_read: int = 0
    cache_write: int = 0
    """Tokens read from and written to a cache, on top of INPUT_TOKENS."""
    tag: str = ""
    """Goes into the IDs of its calls and items, to make them differ from another reply's."""

    @property
    def chunks(self):
        return [self.text] if isinstance(self.text, str) else list(self.text)

    @property
    def whole_text(self):
        return "".join(self.chunks)

    @property
    def input_tokens(self):
        return INPUT_TOKENS + self.cache_read + self.cache_write

    @property
    def identified_calls(self):
        return [(f"call_{self.tag}{index}", name, arguments) for index, (name, arguments) in enumerate(self.calls)]
