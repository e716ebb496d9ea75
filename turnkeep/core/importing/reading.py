"""A whole chat from records of any format. All of it is read and checked before any of it is stored."""

from collections.abc import Sequence

from msgspec import Struct

from turnkeep.core import limits, titles
from turnkeep.core.importing import exports, pydantic_ai_messages, response_items, role_messages
from turnkeep.core.importing.documents import Record, Source, fields, naming, read_document, text
from turnkeep.core.importing.times import TimeReader
from turnkeep.core.importing.transcript import CLOCK_SKEW, ImportedTurn, Transcript, close
from turnkeep.core.refusals import Invalid
from turnkeep.core.retention import Retention
from turnkeep.core.text import clean


class ImportedChat(Struct, frozen=True):
    turns: list[ImportedTurn]
    """Either all have times, which never go back, or none has."""
    title: str | None = None
    data_subject: str | None = None

    def expired_under(self, retention: Retention) -> int:
        """How many of its first turns are too old to keep."""
        expired = sum(turn.at is not None and not retention.keeps(turn.at) for turn in self.turns)
        if expired == len(self.turns):
            raise Invalid("Every turn is older than the tenant's retention period allows, so nothing was imported.")
        return expired


def read_chat(
    source: Source,
    *,
    title: str | None = None,
    data_subject: str | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
) -> ImportedChat:
    """A title or a data subject that is not given is the document's own, if it has one."""
    times, transcript = TimeReader(timezone, date_order), Transcript()
    document = read_document(source)
    if document.is_export:
        exports.read(transcript, document, times)
    else:
        for record in document.records:
            with naming(record.place):
                _read_record(transcript, record, times)
    if not transcript.turns:
        raise Invalid("There is no message of a user or an assistant to import.")
    for turn in transcript.turns:
        with naming(turn.place):
            close(turn)
    _order_times(transcript.turns)
    if title is not None:
        title = titles.renamed(title)
    elif own_title := clean(text(document.header.get("title", ""), "the title")).strip():
        title = titles.opening_words(own_title)
    if data_subject is None and "datasubject" in document.header:
        data_subject = text(document.header["datasubject"], "the data subject") or None
    return ImportedChat(transcript.turns, title, limits.optional_name("data subject", data_subject))


def _read_record(transcript: Transcript, record: Record, times: TimeReader) -> None:
    found = fields(record.value, "a record")
    if not any(value != "" for value in found.values()):
        return  # a spreadsheet's empty row
    transcript.begin_record(record.place, times.of(found))
    if "role" in found:
        role_messages.read(transcript, found)
    elif found.get("kind") in ("request", "response") and "parts" in found:
        pydantic_ai_messages.read(transcript, found, record.place, times)
    elif "type" in found:
        response_items.read(transcript, found)
    elif isinstance(found.get("messages") or found.get("turns"), list):
        raise Invalid("This is a whole chat, not a message. Import each chat by itself.")
    else:
        raise Invalid('The record has no role. Write a message as in {"role": "user", "content": "Hi"}.')


def _order_times(turns: Sequence[ImportedTurn]) -> None:
    """A turn without a time takes its answer's, or else its neighbour's."""
    last = next((at for turn in turns if (at := turn.at or turn.ended_at)), None)
    if last is None:
        return
    for turn in turns:
        at = turn.at or turn.ended_at or last
        if at < last - CLOCK_SKEW:
            with naming(turn.place):
                raise Invalid("Its time is before that of the message ahead of it. Put the oldest message first.")
        turn.at = last = max(at, last)
        turn.ended_at = max(turn.ended_at or last, last)


def check_times(chat: ImportedChat, now: int) -> None:
    """A turn from the future would outlast retention, and stay at the top of its list."""
    for turn in chat.turns:
        if (turn.ended_at or 0) > now + CLOCK_SKEW:
            with naming(turn.place):
                raise Invalid("Its time, or its answer's, is in the future. Check its zone and its date order.")
