"""Where each format is kept, and the agents that spoke in it."""

import json
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic_ai import RunContext
from sqlalchemy import MetaData, func, select

from tests.agents.sdks import Sdk
from tests.fake_provider import Reply
from tests.files.agents import draw
from turnkeep import History, run_workflow
from turnkeep.store import postgres_schema
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.schema import VERSION_TABLE, upgrade
from turnkeep.worker import App

SDKS = ("pydantic_ai", "openai_agents")
ROOT_KEY = "tk1_FormatOneTestKeyNeverUseItForRealData000000"
TASK_QUEUE = "recorded"
TEXT = "Grüße, 世界 👋\nand a NUL: \0."


@contextmanager
def connected(url):
    engine = make_engine(parse_url(url), create=True)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


@dataclass(frozen=True)
class Format:
    number: int

    def __str__(self):
        return f"v{self.number}"

    @property
    def folder(self):
        return Path(__file__).with_name(str(self))

    @property
    def is_released(self):
        changes = Path(__file__).parents[2].joinpath("CHANGELOG.md").read_text(encoding="utf-8")
        return f"## Unreleased\n\nIt stores [format {self.number}]" not in changes

    def load(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    @contextmanager
    def dumped(self, path=":memory:"):
        """The SQLite database as it was recorded."""
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript((self.folder / "database.sql").read_text(encoding="utf-8"))
            connection.row_factory = sqlite3.Row
            yield connection

    def restore(self, url):
        """Fill an empty database, and give its URL. Until a format is released, its migration may add to the dump."""
        as_it_is = url.startswith("sqlite") and self.is_released
        with self.dumped(parse_url(url).database if as_it_is else ":memory:") as dumped:
            if not as_it_is:
                with connected(url) as connection:
                    self._make_tables(connection)
                    _copy_rows(dumped, connection.execution_options(schema_translate_map=None))
        return url

    def _make_tables(self, connection):
        connection.exec_driver_sql("BEGIN")
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")  # a key may come before its parent
        else:
            connection.exec_driver_sql("SET session_replication_role = replica")  # likewise
            if self.number > 1:  # format 1 was in `public`
                postgres_schema.enter(connection, VERSION_TABLE)
        upgrade(connection, f"{self.number:04}")


def _copy_rows(dumped, connection):
    """By the names of their columns."""
    (made := MetaData()).reflect(connection)
    for name in tables_in(dumped):
        table = made.tables[name]
        if rows := list(map(dict, dumped.execute(f"SELECT * FROM {name}"))):
            if name == "stamps":  # its migration puts a row there
                connection.execute(table.delete())
            connection.execute(table.insert().values(rows))
        if connection.dialect.name != "sqlite" and (serial := table.autoincrement_column) is not None:
            connection.execute(select(func.setval(func.pg_get_serial_sequence(name, serial.name), func.max(serial))))
    connection.exec_driver_sql("COMMIT")


def tables_in(dumped):
    names = dumped.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [name for [name] in names if name not in (VERSION_TABLE, "sqlite_sequence")]


FORMATS = FORMAT_1, FORMAT_2 = Format(1), Format(2)


def script(request):
    """`refund` charges, then refunds. `note` and `draw` call that tool. `fail` fails. All else is echoed."""
    message, results = request.said("user")[-1].splitlines()[-1], request.said("tool")
    if message == "refund":
        return (
            " and ".join(results) if len(results) == 2 else Reply("Next.", [(["charge", "refund"][len(results)], {})])
        )
    if message in ("note", "draw") and request.messages[-1][0] == "user":
        return Reply(calls=[(message, {})], tag=str(len(results)))
    if message == "note":
        return results[-1]
    if message == "hang":
        return Reply("Half an ans", ending="hang")
    return Reply("No.", status=400) if message == "fail" else Reply(f"Echo: {message[:40]}", reasoning="Hmm.")


def app(url, ran):
    def charge() -> str:
        ran.append("charge")
        return "charged"

    def refund() -> str:
        ran.append("refund")
        return "refunded"

    def note(context: RunContext[list]) -> str:
        context.deps.append("note")
        return f"{len(context.deps)} notes"

    async def shipping(message):
        return await run_workflow("Ship", {"label": message}, task_queue="shipping")

    made = App([*(Sdk(kind, url).agent(charge, guarded=[refund], name=kind) for kind in SDKS), shipping])
    made.add(Sdk(SDKS[0], url).agent(name="brief"), history=History(compact="summarize", threshold_bytes=1024))
    made.add(Sdk(SDKS[0], url).agent(note, draw, name="notes"), state=list, continue_from=[*SDKS, "brief"])
    made.add(Sdk(SDKS[0], url).agent(charge, guarded=[refund], name="shop"), allow=["guest"], decided_by="sender")
    return made
