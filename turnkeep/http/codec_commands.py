"""Commands as a token's holder writes them. Run this module to print their JSON Schemas."""

import json
import re
import uuid
from functools import reduce
from operator import or_
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, fields, replace

from turnkeep.core import limits
from turnkeep.core.commands import KINDS, Actor, ChatCommand, ForkPoint, Outcome, SendTurn
from turnkeep.core.refusals import Forbidden, Invalid
from turnkeep.core.text import clean
from turnkeep.core.wire import Snapshot

_ID = re.compile(rf"\S{{1,{limits.NAME_CHARACTERS}}}")
_CHOICES = ("kind", "if_busy", "trigger", "mark")


class Outsider(Struct, forbid_unknown_fields=True):
    """For a chat binding: the user of its provider for whom it speaks, and the thread."""

    outside_user: str | None = None
    outside_thread: str | None = None


def _as_written(kind: type[Struct], **changed: tuple[Any, Any]) -> type[Struct]:
    """The type with some fields changed, which refuses a field that it does not know."""
    declared = {field.name: (field.type, field.default) for field in fields(kind)}
    config = kind.__struct_config__
    return msgspec.defstruct(
        "Turn" if kind is SendTurn else kind.__name__,  # its name in the published schema
        [(name, *changed.get(name, its)) for name, its in declared.items()],
        kw_only=True,
        forbid_unknown_fields=True,
        tag=config.tag,
        tag_field=config.tag_field,
    )


_FORK = _as_written(ForkPoint) | None, None
_WRITTEN = {name: _as_written(kind, actor=(Outsider | None, None), fork=_FORK) for name, kind in KINDS.items()}


def read_json(data: bytes) -> Any:
    """Through the standard parser, which alone takes a lone surrogate."""
    try:
        return json.loads(clean(json.dumps(json.loads(data), ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The payload is not JSON: {error}.") from None


def is_command_id(value: Any) -> bool:
    """The `outcome` query's argument. It cannot be sealed, so a sentence must not pass for one."""
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def command_from(value: Any, actor: Actor) -> tuple[ChatCommand, bool]:
    """The command with its actor stamped, and whether its sender named the chat."""
    if not isinstance(value, dict):
        raise Invalid("A payload is a command, as a JSON object, or a command's ID for the `outcome` query.")
    value |= {name: value[name].strip().lower() for name in _CHOICES if isinstance(value.get(name), str)}
    kind = limits.choice("command's `kind`", str(value.get("kind")), KINDS)
    if isinstance(claimed := value.get("actor"), dict) and claimed.keys() - Outsider.__struct_fields__:
        raise Forbidden("The token says who sends a command. Leave out `actor`.")
    names_chat = "chat" in value or value.get("opens") is not True
    try:
        written = asdict(msgspec.convert(value if names_chat else value | {"chat": str(uuid.uuid4())}, _WRITTEN[kind]))
    except msgspec.ValidationError as error:
        raise Invalid(f"This is not a `{kind}` command: {error}.") from None
    if not is_command_id(limits.name("command ID", written["id"])):
        raise Invalid("A command's ID has no spaces. Use a UUID, for instance.")
    if (spelling := limits.chat_id(written["chat"])) != written["chat"]:
        # The workflow's ID, which the codec is not told, is likely to be spelt the same way.
        raise Invalid(f"Write the chat's ID as {spelling}, both here and in the workflow's ID.")
    written["actor"] = replace(actor, **asdict(written["actor"] or Outsider()))
    if fork := written.get("fork"):
        written["fork"] = ForkPoint(**asdict(fork))
    return KINDS[kind](**written), names_chat


def schemas() -> dict[str, Any]:
    (command, _, _), definitions = msgspec.json.schema_components([reduce(or_, _WRITTEN.values()), Outcome, Snapshot])
    turn = definitions["Turn"]
    turn["required"].remove("chat")
    turn["anyOf"] = [{"required": ["chat"]}, {"required": ["opens"], "properties": {"opens": {"const": True}}}]
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": "A turnkeep command", "anyOf": command["anyOf"], "$defs": definitions}


if __name__ == "__main__":
    print(json.dumps(schemas(), indent=2))
