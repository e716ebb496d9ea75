"""The real `ai`, `@ai-sdk/react` and `@ag-ui/client` against a real server. The scenarios are in clients/."""

import json
import re
from pathlib import Path

import pytest

from tests.node import run_node

CLIENTS = Path(__file__).with_name("clients")
SCENARIOS = [
    name for file in sorted(CLIENTS.glob("*.js")) for name in re.findall(r'^scenario\("(.*?)"', file.read_text(), re.M)
]


@pytest.fixture(scope="module")
async def outcomes(shop):
    return json.loads(await run_node(CLIENTS, "scenarios.js", shop.url))


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_real_client(outcomes, scenario):
    assert outcomes[scenario] == "passed", outcomes[scenario]
