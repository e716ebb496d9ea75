"""These tests run on a Temporal server with default settings, as a shared cluster has."""

import pytest

from turnkeep.local.temporal import temporal_server


@pytest.fixture(scope="package")
async def plain_temporal():
    async with temporal_server(tuned=False) as server:
        yield server


@pytest.fixture(scope="package")
def on_cluster(settings_on, plain_temporal):
    address = {"TEMPORAL_ADDRESS": plain_temporal.address}
    return lambda database="sqlite", **overrides: settings_on(database, temporal=address, **overrides)
