from pydantic import BaseModel

from tests.cli.conftest import Cli
from tests.system import environment, running
from turnkeep import current_turn
from turnkeep.worker import App


class Cart(BaseModel):
    items: list[str] = []


async def porter(message):
    current_turn().state.items.append(message.split()[-1])
    return "Added."


async def test_the_state_is_that_of_the_chosen_version_and_reading_it_is_audited(settings_on):
    app = App()
    app.add(porter, state=Cart)
    async with running(settings_on("sqlite"), app) as system:
        acme = await system.tenant()
        first = await (await acme.as_person("kim").start("porter", "tea")).result()
        chat = acme.as_person("kim").chat(first.chat_id)
        await (await chat.send("milk")).result()
        assert await chat.state() == {"items": ["tea", "milk"]}
        await (await chat.edit(first.id, "coffee")).result()
        cli = Cli(environment(system.settings) | {"TURNKEEP_TENANT": acme.name})
        assert await cli.json("conversation", "state", chat.id, "--as", "kim") == {"items": ["coffee"]}
        assert (await acme.audit()).rows[0].details["what"] == "state"
