"""Schemathesis calls every operation, and holds each answer to the OpenAPI document."""

import asyncio
import sys
from pathlib import Path

import pytest

from tests.system import said

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
OPTIONS = f"--checks {CHECKS} --phases examples,fuzzing --mode all --max-examples 6 --seed 1"


@pytest.mark.slow
async def test_generated_requests_find_no_server_error_and_no_undocumented_answer(url, acme, tmp_path):
    ada = acme.as_person("ada")
    chat = await said(ada, "tool order", turn_id="first")
    await said(ada, "refund 42")
    [request] = (await ada.requests()).rows
    # Real IDs, since made-up ones get no further than `not_found`.
    ids = {"chat_id": chat.id, "turn_id": "first", "request_id": request.id}
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{k}" = "{v}"\n' for k, v in ids.items())
    )
    token = (await acme.create_token(person="ada")).secret
    run = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", *OPTIONS.split()),
        *("--suppress-health-check", "all", "--header", f"Authorization: Bearer {token}"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report, _ = await run.communicate()
    print(report.decode())
    assert run.returncode == 0
