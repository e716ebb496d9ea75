"""Where format 1 is kept, and the agents that spoke in it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.agents.sdks import Sdk
from tests.fake_provider import Reply
from turnkeep import History
from turnkeep.worker import App

FOLDER = Path(__file__).with_name("v1")
SDKS = ("pydantic_ai", "openai_agents")
ROOT_KEY = "tk1_FormatOneTestKeyNeverUseItForRealData000000"


def load(name):
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


def restore(path):
    """Make a database from the dump, and give its URL."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((FOLDER / "database.sql").read_text(encoding="utf-8"))
    return f"sqlite:///{path}"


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
