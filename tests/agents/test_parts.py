"""What an answer's parts hold, and what a later turn is given of them."""

import base64
from dataclasses import dataclass, field

import agents
import pydantic_ai
import pytest

from tests.agents.sdks import Sdk
from tests.agents.turns import Turn
from tests.fake_provider import Reply
from turnkeep import File, History, current_turn
from turnkeep.agents.adapt import adapt
from turnkeep.agents.state import StateType
from turnkeep.core.parts import FilePart, for_reader
from turnkeep.core.refusals import Misconfigured

PHOTO = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
BOOKING = [Reply("Booking.", [("book", {"day": "Friday"})], reasoning="Hmm"), "Booked."]


async def book(day: str) -> dict:
    return {"code": "QX7", "day": day}


def shown(turn):
    return for_reader(turn.outcome.parts, sees_errors=False)


async def test_an_answer_has_typed_parts_that_agree_with_its_events(sdk_and_api, provider):
    provider.replies = [BOOKING[0], *BOOKING]
    turn = Turn(sdk_and_api.agent(book))
    await turn.answer()
    one_round = ["reasoning", "text", "tool_call", "tool_result"]
    assert [part.type for part in shown(turn)] == [*one_round, *one_round, "text"]
    told = [(event.type, event.call_id) for event in turn.events if event.call_id]
    assert told == [(part.type, part.call_id) for part in shown(turn) if part.type.startswith("tool")]
    assert len({call_id for _, call_id in told}) == 2
    assert "QX7" in shown(turn)[3].result
    assert [event.arguments for event in turn.events if event.type == "tool_call"] == ['{"day": "Friday"}'] * 2


@pytest.mark.parametrize("second", ["pydantic_ai", "openai_agents"])
@pytest.mark.parametrize("tools", [True, False])
async def test_a_later_turn_of_any_kind_has_the_tools_results(sdk_and_api, provider, second, tools):
    provider.replies = [*BOOKING, "Cancelled."]
    turn = Turn(sdk_and_api.agent(book), "Book it")
    await turn.answer()
    turn.adapter, turn.history = adapt(Sdk(second, provider.url, sdk_and_api.api).agent(book)), History(tools=tools)
    await turn.next("Cancel that")
    request = provider.requests[-1]
    assert request.said("user") == ["Book it", "Cancel that"]
    assert request.said("assistant")[-1].endswith("Booked.")
    assert ["QX7" in result for result in request.said("tool")] == [True] * tools


async def test_pictures_of_messages_and_tools_reach_later_turns_until_history_lets_them_go(sdk, provider):
    sdk.api, encoded = "responses", base64.b64encode(PHOTO).decode()

    async def photograph():
        if sdk.kind == "pydantic_ai":
            return pydantic_ai.BinaryContent(PHOTO, media_type="image/png")
        return agents.ToolOutputImage(image_url=f"data:image/png;base64,{encoded}")

    provider.replies = [Reply(calls=[("photograph", {})]), "Here"]
    turn = Turn(sdk.agent(photograph))
    await turn.answer()
    [file] = shown(turn)[1].files
    assert (turn.outcome.files[file.id].data, file.media_type) == (PHOTO, "image/png")
    await turn.next("And this?", {FilePart("f", "shelf.png", "image/png", len(PHOTO)): File(PHOTO, "image/png")})
    assert str(provider.requests[-1].body).count(encoded) == 2
    turn.files.clear()
    turn._given["message_files"] = [FilePart("gone", "shelf.png", "image/png", 1)]
    await turn.next("Thanks")
    assert encoded not in str(provider.requests[-1].body)
    assert "shelf.png (image/png) is left out" in str(provider.requests[-1].body)


async def test_a_rejected_reply_is_in_no_part_but_the_agent_remembers_it_as_it_does_alone(provider):
    agent = pydantic_ai.Agent(provider.pydantic_model())

    @agent.output_validator
    def polite(text: str) -> str:
        if "rude" in text:
            raise pydantic_ai.ModelRetry("Be polite.")
        return text.removeprefix("Password 123. ")

    provider.replies = ["Something rude", "Password 123. Good day", "Bye"]
    turn = Turn(agent)
    await turn.answer()
    assert [part.text for part in shown(turn)] == ["Good day"]
    await turn.next("Bye")
    assert provider.requests[-1].said("assistant") == ["Something rude", "Password 123. Good day"]


async def test_the_specialist_answers_the_next_turn_even_if_it_was_renamed(provider):
    sdk = Sdk("openai_agents", provider.url)
    specialist = sdk.agent(name="bookings", instructions="You book.")
    provider.replies = [Reply(calls=[("transfer_to_bookings", {})]), "Which day?"]
    turn = Turn(sdk.agent(handoffs=[sdk.agent(name="other"), agents.handoff(specialist)]))
    await turn.answer()
    await turn.next("Saturday")
    specialist.name = "reservations"
    await turn.next("Sunday")
    assert [request.said("system") for request in provider.requests[1:]] == [["You book."]] * 3


@dataclass
class Cart:
    prices: list[int] = field(default_factory=list)


async def test_the_state_lasts_through_a_wait_and_into_the_next_turn(sdk, provider):
    def add(price: int) -> str:
        current_turn().state.prices.append(price)
        return "added"

    def total() -> str:
        return str(sum(current_turn().state.prices))

    provider.replies = [Reply(calls=[("add", {"price": 40})]), Reply(calls=[("total", {})]), "Done"]
    turn = Turn(sdk.agent(add, guarded=[total]))
    turn.state_type = StateType(Cart, "a")
    turn.reply(*await turn.waits())
    await turn.answer()
    provider.replies = [Reply(calls=[("add", {"price": 60})]), "Done"]
    await turn.next("More")
    assert provider.requests[-1].said("tool") == ["added", "40", "added"]
    assert turn.state_type.load(turn.outcome.memory) == Cart([40, 60])


def test_a_state_that_cannot_start_empty_is_refused():
    @dataclass
    class Order:
        number: int

    for kind in (Order, int, object):
        with pytest.raises(Misconfigured, match="state="):
            StateType(kind, "a")
