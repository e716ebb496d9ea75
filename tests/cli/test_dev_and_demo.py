import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.system import eventually
from turnkeep import Misconfigured
from turnkeep.demo.model import demo_model
from turnkeep.local.folder import dev_folder
from turnkeep.local.processes import free_port

OWN_APP = """
import sys

from turnkeep.worker import App

async def shout(text):
    if text.endswith("break"):
        raise RuntimeError("no voice left")
    yield text.upper()

app = App()
app.on_error = lambda turn, error: print("Reported", file=sys.stderr)
app.add(shout, name="shout", allow=["guest"])

async def tailor(text):
    from turnkeep import ask
    return await ask("Which size?", to="sender")

app.add(tailor, allow=["guest"])
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@asynccontextmanager
async def dev(cli, stop_signal, *options):
    port = free_port()
    process = await cli.spawn("dev", "own:app", "--port", str(port), "--ui-port", "0", *options)
    try:
        await process.stdout.readuntil(b"Ready.")
        yield process
    finally:
        process.send_signal(stop_signal)
        _, errors = await process.communicate()
    assert process.returncode == 0, errors
    assert b"Traceback" not in errors
    assert not is_listening(port)


@pytest.mark.slow
async def test_dev_keeps_its_chats_across_restarts_prints_tracebacks_and_leaves_no_server(bare, tmp_path):
    (tmp_path / "own.py").write_text(OWN_APP)
    subprocess.run(["git", "init", "-q"], check=True)
    async with dev(bare, signal.SIGINT, "--reload") as process:
        chat = (await bare.json("conversation", "start", "shout", "hello", "--as", "gus"))["chat_id"]
        (tmp_path / "own.py").write_text(OWN_APP.replace("text.upper()", "text.upper() + '!'"))
        await process.stderr.readuntil(b"own.py changed")
        await process.stderr.readuntil(b"Serving shout")
        assert await bare.ok("conversation", "start", "shout", "new", "--as", "gus") == "NEW!\n"
    assert (tmp_path / ".turnkeep/root.key").stat().st_mode & 0o777 == 0o600
    assert b".turnkeep" not in subprocess.check_output(["git", "status", "--short"])

    async with dev(bare, signal.SIGTERM) as process:
        assert (await process.stdout.readline()).endswith(b"turnkeep chat shout --as gus\n")
        assert "No worker offers you one" in (await bare.run("chat", "shout", "--as", "kim")).output
        answer = await bare.ok("conversation", "send", chat, "again", "--as", "gus")
        assert "HELLO" in answer
        assert "AGAIN" in answer
        assert chat in await bare.ok("conversation", "mine", "--as", "gus")

        asked = await bare.run("conversation", "start", "tailor", "A shirt", "--as", "gus")
        await bare.ok(*asked.stderr.partition(": turnkeep ")[2].split())  # the command that it suggests

        failed = await bare.run("conversation", "start", "shout", "break", "--as", "gus")
        assert failed.exit_code == 4 and "no voice" not in failed.output
        printed = (await process.stderr.readuntil(b"Reported")).decode()
        assert 'own.py", line 8, in shout' in printed and "RuntimeError: no voice left" in printed


def test_the_dev_folder_serves_one_server_and_never_replaces_a_lost_key(tmp_path):
    with dev_folder(tmp_path / "state") as folder:
        with pytest.raises(Misconfigured, match="already running"), dev_folder(folder.path):
            pass
        folder.database.touch()
        with pytest.raises(Misconfigured, match="Put it back"):
            folder.ensure_root_key(lambda: "new")


async def test_a_server_ends_when_its_parent_is_killed():
    port = free_port()
    server = [
        sys.executable,
        "-c",
        f"import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(60)",
    ]
    parent = (
        "import time; from turnkeep.local.processes import child_process\n"
        f"with child_process({json.dumps(server)}): print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        await eventually(lambda: asyncio.to_thread(is_listening, port))
        process.kill()
    assert await eventually(lambda: asyncio.to_thread(lambda: not is_listening(port)))


@pytest.mark.slow
async def test_the_demo_ends_by_itself_and_shows_only_ciphertext_in_temporal(bare, tmp_path):
    process = await bare.spawn("demo")
    shown, errors = (text.decode() for text in await process.communicate())
    assert process.returncode == 0, errors
    assert "The model is scripted" in shown
    assert "[scripted model] Order 43 is refunded." in shown
    assert "binary/turnkeep" in shown
    assert ": 0 found in plain text" in shown
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "name", "url", "key"),
    [
        ("openai:gpt-5-mini", "gpt-5-mini", "https://api.openai.com/v1/", "for-openai"),
        ("http://127.0.0.1:9/v1/#llama3:8b", "llama3:8b", "http://127.0.0.1:9/v1/", "none"),
    ],
)
def test_one_setting_chooses_the_demos_model(monkeypatch, setting, name, url, key):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("TURNKEEP_DEMO_MODEL", setting)
    model = demo_model()
    assert (model.name, str(model.client.base_url), model.client.api_key) == (name, url, key)


def test_an_unknown_provider_for_the_demo_says_what_to_set(monkeypatch):
    monkeypatch.setenv("TURNKEEP_DEMO_MODEL", "nobody:model")
    with pytest.raises(Misconfigured, match="provider:model"):
        demo_model()


def test_a_bare_url_gets_the_demo_its_servers_first_model(monkeypatch, tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/models").write_text(json.dumps({"object": "list", "data": [{"id": "smol"}, {"id": "big"}]}))

    class Models(SimpleHTTPRequestHandler):
        extensions_map = {"": "application/json"}  # noqa: RUF012

    with HTTPServer(("127.0.0.1", 0), Models) as server:
        threading.Thread(target=server.handle_request).start()
        monkeypatch.setenv("TURNKEEP_DEMO_MODEL", f"http://127.0.0.1:{server.server_port}/v1")
        assert demo_model().name == "smol"
