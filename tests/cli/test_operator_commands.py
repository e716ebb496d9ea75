import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.system import unique
from turnkeep import Invalid
from turnkeep.cli import values


def test_help_loads_no_agent_sdk_database_or_temporal():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "turnkeep", "--help"], capture_output=True)
    assert b"conversation" in shown.stdout
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.decode().splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic_ai", "agents", "openai", "temporalio", "sqlalchemy"}


async def test_each_missing_piece_of_set_up_is_named(bare, tmp_path):
    async def complaint(*args):
        result = await bare.run(*args)
        assert result.exit_code in (1, 3)
        assert len(result.stderr.splitlines()) == 1
        return result.stderr

    assert "TURNKEEP_DATABASE_URL" in await complaint("migrate")
    bare.env["TURNKEEP_DATABASE_URL"] = f"sqlite:///{tmp_path}/chats.db"
    assert "turnkeep keys generate" in await complaint("tenant", "list")
    bare.env["TURNKEEP_ROOT_KEY"] = await bare.ok("keys", "generate")
    assert "turnkeep migrate" in await complaint("tenant", "list")
    await bare.ok("migrate")
    await bare.ok("tenant", "create", "acme")
    assert await bare.json("tenant", "list") == ["acme"]
    assert "--tenant" in await complaint("people", "list")
    bare.env["TURNKEEP_ROOT_KEY"] = await bare.ok("keys", "generate")
    assert "root key is not the one" in await complaint("tenant", "list")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [(None, "No module named"), ("app = 1", "Name an app"), ("\n1 / 0", "line 2: ZeroDivisionError")],
)
async def test_an_app_that_cannot_be_loaded_says_why(bare, tmp_path, monkeypatch, source, complaint):
    monkeypatch.setattr(sys, "path", list(sys.path))
    module = unique("agents").replace("-", "_")
    if source:
        (tmp_path / f"{module}.py").write_text(source)
    process = await bare.run("worker", f"{module}:app")
    assert process.exit_code == 3
    assert complaint in process.stderr


async def test_tenant_settings_change_one_at_a_time(cli, acme):
    await cli.ok("tenant", "chat-titles", "Model")
    await cli.ok("tenant", "chat-read-notices", "OFF")
    assert "30 days" in await cli.ok("tenant", "set", "--retention", "30 days", "--reason-readers", "everyone")
    settings = await acme.settings()
    assert (settings.titles, settings.read_notices, settings.retention) == ("model", False, timedelta(30))
    assert (await cli.json("tenant", "set", "--retention", "forever"))["retention"] is None
    assert await cli.refusal("tenant", "chat-titles", "off", "--as", "kim") == "forbidden"
    assert await cli.refusal("tenant", "chat-titles", "off", "--tenant", unique("typo")) == "not_found"


async def test_a_log_that_is_asked_for_forever_is_not_left_to_follow_the_retention(cli, acme):
    await cli.ok("tenant", "set", "--retention", "30d", "--log-retention", "100y")
    assert await cli.refusal("tenant", "set", "--log-retention", "Forever") == "invalid"
    assert (await acme.settings()).log_retention == timedelta(36500)
    assert (await cli.json("tenant", "set", "--log-retention", "none"))["log_retention"] is None


async def test_people_services_teams_and_identities_are_managed(cli, acme):
    await cli.ok("people", "put", "max", "--role", "operator", "--content", "--team", "a", "--team", "b")
    assert ["max", "operator", "yes", "a,", "b"] in map(str.split, (await cli.ok("people", "list")).splitlines())
    await cli.ok("teams", "remove", "a")
    assert (await cli.json("teams", "list"))["rows"] == ["b"]

    await cli.ok("services", "put", "bot", "--provider", "slack")
    assert "slack" in await cli.ok("services", "list")
    await cli.ok("identities", "map", "slack", "U1", "--person", "max")
    assert (await acme.as_service("bot").for_outsider("U1").me()).name == "max"
    await cli.ok("people", "remove", "max")
    assert await cli.refusal("agents", "--as", "max") == "not_found"
    assert [entry["name"] for entry in await cli.json("agents")] == ["support", "sales"]


@pytest.mark.parametrize("typed", ["36h", " 36 Hours", "1.5d", "2160min"])
def test_a_period_is_read_as_people_type_it(typed):
    assert values.period(typed) == timedelta(hours=36)


@pytest.mark.parametrize("typed", ["30", "6m", "6 months", "-1d", "9" * 30 + "y"])
def test_an_unclear_period_is_refused(typed):
    with pytest.raises(Invalid):
        values.period(typed)


@pytest.mark.parametrize("typed", ["2027-01-31", "2027/1/31", "31 Jan 2027", "january 31, 2027", "2027-01-31 00:00"])
def test_a_date_is_read_as_people_type_it(typed):
    assert values.moment(typed) == datetime(2027, 1, 31).astimezone()
    assert values.moment(typed, end_of_day=True).day == (31 if ":" in typed else 1)


async def test_the_audit_log_from_a_day_until_that_day_has_its_records(cli):
    newest = (await cli.json("audit"))["rows"][0]
    day = datetime.fromisoformat(newest["at"]).astimezone().date()
    assert newest in (await cli.json("audit", "--since", day, "--until", day))["rows"]
    assert newest not in (await cli.json("audit", "--until", day - timedelta(days=1)))["rows"]


def test_a_time_keeps_its_zone_and_an_ambiguous_date_is_refused():
    assert values.moment("2027-01-31t14:00z") == datetime(2027, 1, 31, 14, tzinfo=UTC)
    with pytest.raises(Invalid, match="year first"):
        values.moment("01/02/2027")


async def test_with_no_worker_a_send_gives_up_in_one_line(cli):
    cli.env |= {"TURNKEEP_TASK_QUEUE": unique("unserved"), "TURNKEEP_TIMEOUT": "2"}
    process = await cli.spawn("conversation", "start", "support", "Hello", "--as", "kim")
    [complaint] = (await process.communicate())[1].decode().splitlines()
    assert complaint.startswith("Error (unavailable): No worker answered")
    assert process.returncode == 3
