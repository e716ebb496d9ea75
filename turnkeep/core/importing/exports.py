"""turnkeep's own JSON export. Format 1's has no parts, so its tool calls are taken from its log."""

from collections.abc import Sequence
from typing import Any, get_args

from turnkeep.core import limits
from turnkeep.core.endings import ErrorCode, Failure, Finish
from turnkeep.core.importing.documents import Document, Fields, fields, listed, naming, text
from turnkeep.core.importing.times import TimeReader
from turnkeep.core.importing.transcript import ImportedTurn, Transcript
from turnkeep.core.refusals import Invalid, TooLarge
from turnkeep.core.stream import TurnState
from turnkeep.core.text import byte_size


def read(transcript: Transcript, export: Document, times: TimeReader) -> None:
    calls: dict[str, list[Fields]] = {}
    with naming("The log"):
        for entry in _objects(export.header.get("log"), "the log"):
            if entry.get("kind") == "tool":
                calls.setdefault(str(entry.get("turnid")), []).append(entry)
    by_number: dict[str, ImportedTurn] = {}
    for place, value in export.records:
        with naming(place):
            record = fields(value, "a turn")
            transcript.begin_record(place, times.of(record))
            turn = by_number[str(record.get("number"))] = _turn(
                transcript, record, calls.get(str(record.get("id")), ())
            )
            turn.ended_at = times.read(record.get("endedat"))
    with naming("The pins"):
        _pin(by_number, _objects(export.header.get("pins"), "the pins"))


def _objects(value: Any, what: str) -> list[Fields]:
    return [fields(each, f"each of {what}") for each in listed(value, what)]


def _missing(files: Sequence[Fields]) -> list[str]:
    """An export names its files, and does not hold them."""
    return [f"[file, not imported: {file.get('name') or file.get('mediatype')}]" for file in files]


def _turn(transcript: Transcript, record: Fields, logged: Sequence[Fields]) -> ImportedTurn:
    if record.get("corrupt") is True:
        raise Invalid("This turn was corrupt when it was exported, and has no text. Remove it.")
    files = [part for part in _objects(record.get("messageparts"), "the message's parts") if part.get("type") == "file"]
    turn = transcript.ask([text(record.get("message"), "the message"), *_missing(files)])
    state = limits.choice("state", record.get("state", "done"), get_args(TurnState))
    if state == "failed":
        code: Any = record.get("errorcode")
        turn.state = "failed"
        # Anyone may see a turn's error, and format 1 exported an exception's text as that.
        turn.failure = Failure(code if code in get_args(ErrorCode) else "agent_error", "It failed before its import.")
        return turn
    turn.state = "done" if state == "done" else "cancelled"
    turn.finish = limits.choice("finish", record.get("finish") or "complete", get_args(Finish))
    turn.output_type = limits.optional_name("output's type", record.get("outputtype"))
    if parts := _objects(record.get("parts"), "the parts"):
        for part in parts:
            _part(transcript, part)
        return turn
    transcript.think(record.get("reasoning"))
    for number, entry in enumerate(logged, 1):
        transcript.call(f"call_{number}", entry.get("name"), entry.get("arguments"))
        if "result" in entry:
            transcript.result(f"call_{number}", [text(entry["result"], "a result")], failed=entry.get("failed") is True)
    transcript.say(text(record.get("answer", ""), "the answer"))
    return turn


def _part(transcript: Transcript, part: Fields) -> None:
    kinds = ("text", "reasoning", "file", "source", "tool_call", "tool_result")
    match limits.choice("type of a part", part.get("type", ""), kinds):
        case "text":
            transcript.say(text(part.get("text"), "a part's text"))
        case "reasoning":
            transcript.think(part.get("text"))
        case "file":
            transcript.say(f"\n\n{_missing([part])[0]}")
        case "source":
            transcript.cite(part.get("url"), part.get("title"))
        case "tool_call":
            transcript.call(part.get("callid"), part.get("name"), part.get("arguments"))
        case "tool_result":
            pieces = [text(part.get("result"), "a result"), *_missing(_objects(part.get("files"), "the files"))]
            transcript.result(part.get("callid"), pieces, failed=part.get("failed") is True)


def _pin(by_number: dict[str, ImportedTurn], pins: Sequence[Fields]) -> None:
    if len(pins) > limits.PINS:
        raise TooLarge(f"A chat holds at most {limits.PINS} pins.")
    for pin in pins:
        if (turn := by_number.get(str(pin.get("id")))) is None:
            raise Invalid("A pin's ID must be the number of one of the turns.")
        turn.pin = limits.message(text(pin.get("text"), "a pin's text"))
        if byte_size(turn.pin) > limits.PIN_BYTES:
            raise TooLarge("A pinned fact is at most 2 KiB.")
