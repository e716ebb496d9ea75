"""Where format 1 is kept, and the agents that spoke in it."""

import json
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import MetaData, func, select

from tests.agents.sdks import Sdk
from tests.fake_provider import Reply
from turnkeep import History
from turnkeep.store.engine import make_engine, parse_url
from turnkeep.store.schema import VERSION_TABLE, upgrade
from turnkeep.worker import App

FOLDER = Path(__file__).with_name("v1")
SDKS = ("pydantic_ai", "openai_agents")
ROOT_KEY = "tk1_FormatOneTestKeyNeverUseItForRealData000000"


def load(name):
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


@contextmanager
def connected(url):
    engine = make_engine(parse_url(url), create=True)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def restore(url):
    """Fill an empty database from the dump, and give its URL."""
    is_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(parse_url(url).database if is_sqlite else ":memory:")) as dumped:
        dumped.executescript((FOLDER / "database.sql").read_text(encoding="utf-8"))
        if not is_sqlite:
            _copy_to_postgres(dumped, url)
    return url


def _copy_to_postgres(dumped, url):
    """Into `public`, as format 1 had it. Its one migration makes the tables."""
    dumped.row_factory = sqlite3.Row
    with connected(url) as connection:
        upgrade(connection, "0001")
        (made := MetaData()).reflect(connection, only=lambda name, _: name != VERSION_TABLE)
        connection.exec_driver_sql("SET session_replication_role = replica")  # a key may come before its parent
        for table in made.tables.values():
            if rows := list(map(dict, dumped.execute(f"SELECT * FROM {table.name}"))):
                connection.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                connection.execute(select(func.setval(sequence, func.max(serial))))


def script(request):
    """`refund` charges, then refunds. `fail` fails. All else is echoed."""
    message, results = request.said("user")[-1].splitlines()[-1], request.said("tool")
    if message == "refund":
        return (
            " and ".join(results) if len(results) == 2 else Reply("Next.", [(["charge", "refund"][len(results)], {})])
        )
    return Reply("No.", status=400) if message == "fail" else Reply(f"Echo: {message[:40]}", reasoning="Hmm.")


def app(url, ran):
    def charge() -> str:
        ran.append("charge")
        return "charged"

    def refund() -> str:
        ran.append("refund")
        return "refunded"

    made = App([Sdk(kind, url).agent(charge, guarded=[refund], name=kind) for kind in SDKS])
    made.add(Sdk(SDKS[0], url).agent(name="brief"), history=History(compact="summarize", threshold_bytes=1024))
    return made
