"""All that a reader sees of a chat, as JSON: once when a format is recorded, and again when it is tested."""

import json
from contextlib import aclosing

import msgspec

from turnkeep.core.parts import files_in


async def seen_in(chat):
    page = await chat.read()
    turns = [await _turn(chat, turn_id) for turn in page.turns for turn_id in turn.versions]
    files = [part for turn in page.turns for part in files_in([*turn.message_parts, *turn.parts])]
    seen = {
        **{field: getattr(page, field) for field in ("title", "data_subject", "pins", "ratings", "turns")},
        "versions": turns,
        "files": [await chat.file(part.id) for part in files],
    }
    return json.loads(msgspec.json.encode(seen))


async def _turn(chat, turn_id):
    turn = chat.turn(turn_id)
    async with aclosing(await turn.open_batches()) as batches:
        events = await anext(batches)
    facts = await turn.facts()
    return {"number": facts.number, "events": events, "answer": facts.ended_at and (await turn.result()).answer}


def cut_to(recorded, seen):
    """Less the fields that later releases have added."""
    if isinstance(recorded, dict) and isinstance(seen, dict):
        return {name: cut_to(recorded[name], value) for name, value in seen.items() if name in recorded}
    if isinstance(recorded, list) and isinstance(seen, list) and len(recorded) == len(seen):
        return list(map(cut_to, recorded, seen))
    return seen
