"""Files as people give them: their names and media types, and what a message that has some is like."""

import codecs
import mimetypes
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from turnkeep.core import limits
from turnkeep.core.parts import FilePart, TextPart
from turnkeep.core.records import TurnRow, as_json, plain
from turnkeep.core.refusals import Invalid, NotFound, TooLarge
from turnkeep.core.text import clean

UNKNOWN_TYPE = "application/octet-stream"
NAME_CHARACTERS = 255

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,126}/[a-z0-9][a-z0-9!#$&^_.+-]{0,126}")
_SAYS_NOTHING = {"", "*/*", UNKNOWN_TYPE, "binary/octet-stream", "application/x-www-form-urlencoded"}
"""The last is what curl sends unless it is told otherwise."""
_SPELLINGS = {
    "image/jpg": "image/jpeg",
    "image/pjpeg": "image/jpeg",
    "image/x-png": "image/png",
    "audio/mp3": "audio/mpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "application/x-pdf": "application/pdf",
    "application/csv": "text/csv",
    "text/x-markdown": "text/markdown",
}
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}
"""Providers refuse a picture whose bytes are not of its type, and a picture's ending often is not."""
_BY_ENDING = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".log": "text/plain",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".webp": "image/webp",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
_TURNS_TEXT_ROUND = re.compile("[\u202a-\u202e\u2066-\u2069]")

_parts = msgspec.json.Decoder(list[FilePart])


def file_name(given: str | None) -> str | None:
    """Without its folders, or characters that could hide its ending."""
    if given is None:
        return None
    if not isinstance(given, str):
        raise Invalid(f"A file's name must be text, not {type(given).__name__}.")
    last = clean(given).replace("\\", "/").rpartition("/")[2]
    if len(name := unicodedata.normalize("NFC", last).strip()) > NAME_CHARACTERS:
        raise TooLarge(f"A file's name is at most {NAME_CHARACTERS} characters long. Shorten it.")
    name = "".join(letter for letter in _TURNS_TEXT_ROUND.sub("", name) if unicodedata.category(letter) != "Cc")
    return name if name.strip(". ") else None


def made_name(given: str | None) -> str | None:
    """For the name that a tool or an import gives, which is cut rather than refused."""
    return file_name(given and unicodedata.normalize("NFC", given)[-NAME_CHARACTERS:])


def media_type(given: str | None, name: str | None, start: bytes) -> str:
    """By the first bytes if they are a picture's or a PDF's, else as it was given, else by the name's ending."""
    if not isinstance(given, str | None):
        raise Invalid(f"A media type must be text, not {type(given).__name__}.")
    said = (given or "").partition(";")[0].strip().lower()
    ending = PurePosixPath(name or "").suffix.lower()
    if said in _SAYS_NOTHING or (said, ending) == ("application/vnd.ms-excel", ".csv"):  # Windows says that of any CSV
        said = _BY_ENDING.get(ending, UNKNOWN_TYPE)
    elif "/" not in said:
        said = _BY_ENDING.get(f".{said.removeprefix('.')}", said)
    if not _MEDIA_TYPE.fullmatch(said):
        raise Invalid("A media type is written as image/png is. Correct it, or leave it out to go by the file's name.")
    shown = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL))
    return next(shown, _SPELLINGS.get(said, said))


def for_model(data: bytes, kind: str) -> bytes:
    """SDKs take text as UTF-8, and Windows often saves it otherwise."""
    if not kind.startswith("text/"):
        return data
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    try:
        return data.decode("utf-8-sig").encode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace").encode()


def too_large() -> TooLarge:
    return TooLarge(f"A file is at most {limits.FILE_BYTES // limits.MIB} MiB. Make it smaller, or split it.")


def no_such_file() -> NotFound:
    return NotFound("This chat has no such file, or it has expired. Read the chat for its files' IDs.")


def unless_known(named: Sequence[str], known: Mapping[str, FilePart]) -> NotFound | None:
    if not (missing := [each for each in named if each not in known]):
        return None
    return NotFound(
        f"The file {missing[0]} is neither an upload of yours nor in this chat. "
        "An upload serves one message, within a day: upload it again."
    )


def listed(stored: str | bytes | None) -> list[FilePart]:
    """A message's files, from the JSON of `turns.files`. Each keeps the hash of its content as its opaque data."""
    return _parts.decode(stored) if stored else []


def as_stored(named: Sequence[str], known: Mapping[str, FilePart]) -> str | None:
    return as_json([known[each] for each in named]) if named else None


def of_message(turn: TurnRow) -> list[FilePart]:
    """The turn must be opened."""
    return listed(turn.files and plain(turn.files, "list of files"))


def are_same(named: Sequence[str], known: Mapping[str, FilePart], stored: Sequence[FilePart]) -> bool:
    """A request that is sent again may name its first uploads, or have uploaded the same files again."""
    return len(named) == len(stored) and all(
        name == file.id or (name in known and replace(known[name], id=file.id) == file)
        for name, file in zip(named, stored, strict=True)
    )


def words_for(text: str, files: Sequence[FilePart]) -> str:
    """A message's text for models, titles and previews, none of which can do with a blank."""
    if text.strip() or not files:
        return text
    return f"[Attached: {', '.join(file.name or file.media_type for file in files)}]"


def message_words(turn: TurnRow) -> str:
    return words_for(plain(turn.message, "message"), of_message(turn))


def message_parts(text: str, files: Sequence[FilePart]) -> list[TextPart | FilePart]:
    return [*([TextPart(text)] if text.strip() else []), *(replace(file, opaque=None) for file in files)]
