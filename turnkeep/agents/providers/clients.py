"""A copy of an OpenAI client for one request, whose replies turnkeep sees before the agent's SDK does."""

from collections.abc import Awaitable, Callable
from typing import Any

CHAT_COMPLETIONS, RESPONSES = ("chat", "completions"), ("responses",)


def _copy(original: Any) -> Any:
    """`copy.copy` recurses without end on a wrapper that delegates with `__getattr__`."""
    made = object.__new__(type(original))
    vars(made).update(vars(original))
    return made


def watched(client: Any, api: tuple[str, ...], watch: Callable[[Any], Awaitable[None]]) -> Any:
    """The client itself stays as it is."""
    stand_in = resource = _copy(client)
    for name in api:
        setattr(resource, name, _copy(getattr(resource, name)))
        resource = getattr(resource, name)
    plain = resource.create

    async def create(*args: Any, **options: Any) -> Any:
        await watch(reply := await plain(*args, **options))
        return reply

    resource.create = create
    vars(resource).pop("with_streaming_response", None)  # it is made from `create`, and then kept
    stand_in.with_options = lambda **options: watched(client.with_options(**options), api, watch)
    return stand_in
