"""Files over HTTP and in the CLI."""

import json
from urllib.parse import quote

import httpx2
import pytest

from tests.cli.conftest import Cli
from tests.files.agents import file_ids, picture
from tests.http.calls import Api
from tests.system import environment
from turnkeep import File
from turnkeep.core.limits import FILE_BYTES, MIB
from turnkeep.http.app import create_app
from turnkeep.http.server import serving


@pytest.fixture(scope="module")
async def http(in_sqlite):
    async with (
        serving(create_app(in_sqlite.chats)) as url,
        httpx2.AsyncClient(base_url=f"{url}/v1", timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.fixture
async def api(http, acme):
    return await Api.of(http, acme, "kim")


async def test_a_file_over_the_limit_of_other_bodies_goes_up_and_comes_down(http, api):
    data, name = picture(10 * MIB).data, 'Grüße "1".png'
    sent = await http.post("/files", content=data, headers=api.headers | {"Turnkeep-File-Name": quote(name)})
    part = sent.json()
    assert (sent.status_code, part["name"], part["media_type"], part["size"]) == (201, name, "image/png", len(data))
    turn = await api("POST", "/chats", {"agent": "support", "files": [part["id"]]})
    done = await api("GET", f"/chats/{turn['chat_id']}/turns/{turn['id']}/result")
    assert (done["answer"], done["message_parts"]) == ("1 seen", [part])
    got = await http.get(f"/chats/{turn['chat_id']}/files/{part['id']}", headers=api.headers)
    assert (got.content, got.headers["content-type"]) == (data, "image/png")
    assert got.headers["content-disposition"] == "attachment; filename*=UTF-8''Gr%C3%BC%C3%9Fe%20%221%22.png"


async def test_no_download_can_run_as_a_page(http, api, kim):
    kinds = "text/html", "image/svg+xml", "application/xhtml+xml", "text/xml", "application/pdf", "text/javascript"
    done = await (await kim.start("support", files=[File(b"<script></script>", kind) for kind in kinds])).result()
    for file_id in file_ids(done):
        headers = (await http.get(f"/chats/{done.chat_id}/files/{file_id}", headers=api.headers)).headers
        assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
        assert headers["content-disposition"].startswith("attachment;")
        assert "sandbox" in headers["content-security-policy"]


async def test_a_bad_upload_is_refused_with_its_cause(http, api):
    async def endless():
        for _ in range(FILE_BYTES // MIB + 1):
            yield bytes(MIB)

    for request, status, cause in (
        ({"files": {"file": b"x"}}, 400, "--data-binary"),
        ({"content": b""}, 400, "empty"),
        ({"content": endless()}, 413, "50 MiB"),
    ):
        refused = await http.post("/files", headers=api.headers, **request)
        assert (refused.status_code, cause in refused.json()["detail"]) == (status, True)
    assert (await http.post("/files", content=b"x")).status_code == 401


async def test_the_cli_sends_shows_and_fetches_files(system, acme, tmp_path):
    cli = Cli(environment(system.settings) | {"TURNKEEP_TENANT": acme.name, "TURNKEEP_AS": "kim"})
    (path := tmp_path / "shelf.png").write_bytes(data := picture().data)
    piped = await cli.json("conversation", "upload", "-", "--name", "a.csv", stdin="a,b")
    assert "opaque" not in await cli.ok("conversation", "upload", path)
    done = await cli.json("conversation", "start", "support", "--file", path, "--file-id", piped["id"])
    chat, [sent, named] = done["chat_id"], done["message_parts"]
    assert (done["answer"], named["media_type"]) == ("2 seen", "text/csv")
    assert f"file {sent['id']} · shelf.png" in await cli.ok("conversation", "get", chat)
    assert await cli.ok("conversation", "file", chat, named["id"]) == "a,b"
    await cli.ok("conversation", "file", chat, sent["id"], "-o", copy := tmp_path / "copy.png")
    assert copy.read_bytes() == data
    assert await cli.refusal("conversation", "file", chat, sent["id"], "-o", copy) == "invalid"
    assert json.loads(await cli.ok("conversation", "export", chat, "--json"))["turns"][0]["message_parts"][0] == sent


async def test_the_doctor_tries_the_object_store(in_s3, s3):
    cli = Cli(environment(in_s3.settings))
    for url, status in ((s3.url, "ok"), (s3.url.replace("@files", "@absent"), "failed")):
        findings = json.loads((await cli.run("doctor", "--json", TURNKEEP_FILES_URL=url)).stdout)
        assert {each["part"]: each["status"] for each in findings}["object store"] == status
