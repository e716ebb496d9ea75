import re
import shutil
from pathlib import Path

import pytest

from tests.node import run_node
from tests.system import environment
from turnkeep.http.app import create_app
from turnkeep.http.server import serving

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "other-services.md"


@pytest.mark.slow
async def test_the_manuals_service_signals_a_turn_and_reads_its_answer(sqlite_system, tmp_path):
    [service] = re.findall(r"^```ts\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "service.ts").write_text(service)
    shutil.copy(HERE / "typescript" / "package.json", tmp_path)
    acme = await sqlite_system.tenant()
    await acme.put_service("orders", content=True)
    token = await acme.create_token(service="orders")
    async with serving(create_app(sqlite_system.chats)) as url:
        shared = {name: value for name, value in environment(sqlite_system.settings).items() if "KEY" not in name}
        env = shared | {"TURNKEEP_URL": url, "TURNKEEP_TOKEN": token.secret}
        assert await run_node(tmp_path, "service.ts", "Where is parcel 7?", env=env) == "Echo: Where is parcel 7?\n"
