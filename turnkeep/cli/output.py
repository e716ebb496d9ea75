"""What the CLI prints. Any text may be someone's words, so none of it reaches the terminal as a command or markup."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters but tab and line feed, overrides of the text's direction, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """The text with its control characters spelt out. CR LF is a line end, so give both letters at once."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def indented(text: str) -> str:
    """Someone's words, set in so that no line of them can pass for a heading."""
    return "\n".join(f"  {line}" for line in harmless(text).split("\n"))


def as_json(value: object, *, indent: int | None = 2) -> str:
    return json_safe(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent))


def json_safe(text: str) -> str:
    """The same JSON value, with nothing in it that a terminal would act on."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def readable(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
        case timedelta():
            return str(value).removesuffix(", 0:00:00")
        case msgspec.Struct():
            return readable(msgspec.structs.asdict(value))
        case Mapping():
            return (
                ", ".join(f"{_label(key)}: {readable(item)}" for key, item in value.items() if item is not None) or "-"
            )
        case list() | tuple() | set() | frozenset():
            return ", ".join(map(readable, value)) or "-"
    return str(value)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _cell(value: object) -> Text:
    """A line break is spelt out, so that no text can pass for another row."""
    return value if isinstance(value, Text) else Text(harmless(readable(value)).replace("\n", "\\n"))


class Output:
    """Results go to standard output, as text or as JSON. Remarks go to standard error."""

    def __init__(self, *, json: bool = False) -> None:
        self.json = json
        self.is_terminal = sys.stdout.isatty()
        # In a pipe a row stays on one line, for grep.
        self._stdout = Console(width=None if self.is_terminal else 100_000)
        self._stderr = Console(stderr=True)

    def write(self, text: str, end: str = "") -> None:
        """Text as it stands: not wrapped, and with its tabs."""
        sys.stdout.write(harmless(text) + end)
        sys.stdout.flush()

    def line(self, text: str = "", style: str = "") -> None:
        self._stdout.print(Text(harmless(text), style), soft_wrap=True)

    def quote(self, heading: str, text: str, style: str = "bold") -> None:
        self.line(heading, style)
        if text:
            self.write(indented(text), end="\n")

    def lines(self, *values: object) -> Text:
        """One cell of several values: in a terminal, each on a line of its own."""
        return Text("\n" if self.is_terminal else " · ").join(_cell(value) for value in values if value)

    def note(self, text: str, style: str = "dim") -> None:
        self._stderr.print(Text(harmless(text), style), soft_wrap=True)

    def data(self, value: object, *, one_line: bool = False) -> None:
        print(as_json(value, indent=None if one_line else 2), flush=True)

    def done(self, sentence: str, value: object = None) -> None:
        """The result of a change: a sentence, or as JSON the value, else `{"ok": true}`."""
        if self.json:
            self.data({"ok": True} if value is None else value)
        else:
            self.line(sentence)

    def record(self, value: msgspec.Struct | Mapping[str, Any]) -> None:
        """One thing, a field a line."""
        if self.json:
            return self.data(value)
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold")
        table.add_column(overflow="fold")
        for name, item in (value if isinstance(value, Mapping) else msgspec.structs.asdict(value)).items():
            table.add_row(_cell(_label(name)), _cell(item))
        return self._print_table(table)

    def table(self, value: object, columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
        """Many things: as JSON the value, else these rows, and where to go on if the value has a cursor."""
        if self.json:
            return self.data(value)
        table = Table(box=None, pad_edge=False, highlight=False)
        for column in columns:
            # An ID has to stay in one piece to be copied.
            table.add_column(column.upper(), overflow="fold", no_wrap=column == "id")
        for row in rows:
            table.add_row(*map(_cell, row))
        if table.row_count:
            self._print_table(table)
        else:
            self.note(empty)
        return self.more(getattr(value, "cursor", None))

    def more(self, cursor: str | None) -> None:
        if cursor:
            self.note(f"There is more: add --cursor {cursor}")

    def error(self, code: str, message: str, **more: str | int | None) -> None:
        if self.json:
            print(as_json({"error": {"code": code, "message": message, **more}}, indent=None), file=sys.stderr)
            return
        self.note(f"Error ({code}): {message}", "red")
        for name, text in more.items():
            if text:
                self.note(indented(f"{_label(name)}: {text}"), "red")

    def _print_table(self, table: Table) -> None:
        with self._stdout.capture() as captured:
            self._stdout.print(table)
        print("\n".join(line.rstrip(" ") for line in captured.get().rstrip("\n").split("\n")), flush=True)
