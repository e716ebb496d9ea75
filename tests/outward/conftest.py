"""turnkeep beside a user's worker, which has workflows and a codec of its own.

The shared system is on PostgreSQL. The tests that start workers of their own are on SQLite.
"""

import dataclasses
from datetime import timedelta

import pytest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.outward import users
from tests.scripted import Script
from tests.system import running
from turnkeep.worker import App


@pytest.fixture(scope="package")
async def users_client(temporal):
    converter = dataclasses.replace(DataConverter.default, payload_codec=users.Reversing())
    client = await Client.connect(temporal.address, data_converter=converter)
    workflows, runner = [users.Listener, users.Ship], UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue=users.QUEUE, workflows=workflows, workflow_runner=runner):
        yield client


@pytest.fixture(scope="package")
async def system(settings_on, users_client):
    script = Script()
    agents = [script.agent("support"), users.shipping, users.shipping_twice]
    app = App(agents, workflow_converter=users_client.data_converter)
    app.add(script.agent("hasty"), wait_limit=timedelta(seconds=1))
    app.add(script.agent("patient"), wait_limit=timedelta(days=3))
    app.add(users.router, router=True)
    async with running(settings_on("postgres"), app, script) as system:
        yield system


@pytest.fixture
async def listener(users_client):
    return await users.Listening.start(users_client)
