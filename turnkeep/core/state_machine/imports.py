"""A chat is imported, a turn at a time."""

from copy import copy
from typing import Any

from turnkeep.core import files
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import SendTurn
from turnkeep.core.importing.transcript import imported_turn_id
from turnkeep.core.parts import files_in
from turnkeep.core.records import PinRow
from turnkeep.core.state_machine import endings, queueing
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.transitions import AttachFiles, Audit, FinishImport, ImportTurn, Insert


def import_turn(draft: Draft, given: ImportTurn) -> None:
    chat, imported, now = draft.chat, given.turn, draft.now
    chat.turns = chat.depth = given.number - 1
    draft.now = min(imported.at or now, now)
    known = {file.id: file for file in imported.message_files}
    turn_id = imported_turn_id(chat.id, given.number)
    address: dict[str, Any] = {"id": turn_id, "chat": chat.id, "actor": given.importer.actor}
    sent = SendTurn(**address, text=imported.message, agent=given.agent, files=tuple(known))
    turn = queueing.add_turn(
        draft, sent, given.importer, Catalog([]), opens=False, files=files.as_stored(sent.files, known)
    )
    chat.created_at = min(chat.created_at, turn.created_at)
    if imported.pin:
        draft.writes.append(Insert(PinRow(chat.id, turn.number, turn.created_at, imported.pin)))
    for file in files_in(imported.parts):
        draft.writes.append(AttachFiles(copy(turn), [file.id], of_tools=file not in imported.parts))
    draft.now = max(turn.created_at, min(imported.ended_at or now, now))
    endings.end_current(draft, imported.ending())
    draft.now = now


def finish_import(draft: Draft, given: FinishImport) -> None:
    draft.go_live(given.importer)
    if given.title:  # it lasts as long as the imported turns do
        draft.set_title(given.title, "person", draft.chat.last_turn_at)
    draft.mark_read(given.importer)
    draft.writes.append(Audit(given.importer, "conversation.imported", {"turns": draft.chat.turns}))
