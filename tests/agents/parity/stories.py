"""The agents of the parity suite. Each function writes its story for one kind. Tools note what they do in `effects`."""

import base64
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

import agents
import pydantic
import pydantic_ai
from pydantic_ai.capabilities import Hooks, ModelFallback
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.fallback import FallbackModel

from tests.agents.parity.kinds import BOTH_SDKS, OPENAI_AGENTS, PYDANTIC, SDKS
from tests.agents.parity.story import Exchange, Story
from tests.fake_provider import Reply

STORIES = []
"""Pairs of a story's function and the name of a kind."""
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def story(*kinds):
    def add(function):
        STORIES.extend((function, kind) for kind in kinds)
        return function

    return add


def call(tool, text=(), **arguments):
    return Reply(text, calls=[(tool, arguments)], tag=tool)


@dataclass
class Cart:
    prices: list[int] = field(default_factory=list)


class Booking(pydantic.BaseModel):
    day: date
    price: Decimal
    guests: list[str]


BOOKING = {"day": "2027-03-01", "price": "12.50", "guests": ["Ana", "Bo"]}
BOOKING_JSON = '{"day": "2027-03-01", "price": "12.50", "guests": ["Ana", "Bo"]}'


@story(*SDKS)
def thinks_speaks_and_calls_tools_side_by_side(kind, effects):
    async def find_booking(code: str) -> Booking:
        """Look a booking up."""
        effects.append(f"found {code}")
        return Booking(**BOOKING)

    def weather(city: str) -> dict:
        return {"city": city, "degrees": 21.5, "rain": None}

    calls = [("find_booking", {"code": "B7"}), ("weather", {"city": "Zürich"})]
    replies = [Reply(["Let me ", "look."], calls, reasoning="Both are needed.", tag="a"), Reply(["It is ", "mild."])]
    agent = kind.agent(find_booking, weather, settings={"max_tokens": 4000, "extra_headers": {"x-team": "travel"}})
    return Story(agent, [Exchange("How is my trip?", replies, "It is mild.", ["found B7"], ["Let me look."])])


@story(*SDKS)
def fills_a_cart_and_checks_out_with_approval(kind, effects):
    async def add(state, price: int) -> str:
        state.prices.append(price)
        return f"{len(state.prices)} in the cart"

    async def checkout(state) -> str:
        effects.append(f"charged {sum(state.prices)}")
        return effects[-1]

    def instructions(context, agent):
        return f"The cart holds {context.context.prices}."

    if kind.is_pydantic:
        agent = kind.agent(add, checkout, approval={checkout: True})
        agent.instructions(lambda context: f"The cart holds {context.deps.prices}.")
    else:
        agent = kind.agent(add, checkout, approval={checkout: True}, instructions=instructions)
    replies = [call("add", price=40), Reply(calls=[("add", {"price": 60})]), call("checkout"), "Paid."]
    return Story(agent, [Exchange("Buy both", replies, "Paid.", ["charged 100"], approvals={"checkout": True})], Cart)


@story(*SDKS)
def has_one_call_approved_and_one_denied(kind, effects):
    async def look_up(order: int) -> str:
        effects.append(f"looked up {order}")
        return "delivered"

    async def refund(amount: int) -> str:
        effects.append(f"refunded {amount}")
        return "refunded"

    async def close_account() -> str:
        effects.append("closed")
        return "closed"

    agent = kind.agent(
        look_up, refund, close_account, approval={refund: lambda a: a["amount"] > 5, close_account: True}
    )
    calls = [("refund", {"amount": 10}), ("look_up", {"order": 7}), ("close_account", {})]
    replies = [Reply(calls=calls), call("refund", amount=2), "Refunded, but still open."]
    done, approvals = ["looked up 7", "refunded 10", "refunded 2"], {"refund": True, "close_account": False}
    return Story(agent, [Exchange("Refund and close", replies, replies[-1], done, approvals=approvals)])


@story(*BOTH_SDKS)
def offers_a_tool_only_once_another_has_changed_the_context(kind, effects):
    async def sign_in(state, name: str) -> str:
        state["user"] = name
        return "signed in"

    async def delete_data(state) -> str:
        effects.append(f"deleted {state['user']}")
        return "deleted"

    async def prepare(context, tools):
        return [tool for tool in tools if tool.name == "sign_in" or "user" in context.deps]

    options = {"capabilities": [Hooks(prepare_tools=prepare)]} if kind.is_pydantic else {}
    agent = kind.agent(sign_in, delete_data, approval={delete_data: True}, **options)
    if not kind.is_pydantic:
        agent.tools[1].is_enabled = lambda context, agent: "user" in context.context
    replies = [call("sign_in", name="ana"), call("delete_data"), "Gone."]
    return Story(
        agent, [Exchange("Forget me", replies, "Gone.", ["deleted ana"], approvals={"delete_data": True})], dict
    )


@story(*BOTH_SDKS, "pydantic-anthropic")
def recovers_from_bad_arguments_and_a_tool_that_fails(kind, effects):
    async def reserve(seat: int) -> str:
        effects.append(f"tried {seat}")
        if seat == 13:
            raise pydantic_ai.ModelRetry("No such row.") if kind.is_pydantic else ValueError("No such row.")
        return "reserved"

    async def pay() -> str:
        effects.append("paid")
        return "paid"

    agent = kind.agent(reserve, pay, approval={pay: True}, **{"retries": 2} if kind.is_pydantic else {})
    tries = [Reply(calls=[("reserve", {"seat": seat})], tag=str(seat)) for seat in ("aisle", 13, 14)]
    replies, done = [*tries, call("pay"), "Seat 14."], ["tried 13", "tried 14", "paid"]
    return Story(agent, [Exchange("A seat, please", replies, "Seat 14.", done, approvals={"pay": True})])


@story(*SDKS)
def looks_at_a_picture_from_a_tool(kind, effects):
    async def photograph():
        effects.append("photographed")
        if kind.is_pydantic:
            return pydantic_ai.BinaryContent(PICTURE, media_type="image/png")
        return agents.ToolOutputImage(image_url=f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}")

    async def restock() -> str:
        return "ordered"

    agent = kind.agent(photograph, restock, approval={restock: True})
    replies = [call("photograph"), call("restock"), "It was empty."]
    return Story(agent, [Exchange("The shelf?", replies, replies[-1], ["photographed"], approvals={"restock": True})])


@story(*SDKS)
def gives_a_structured_output(kind, effects):
    if kind.is_pydantic:
        replies = [call("final_result", day="soon"), Reply(calls=[("final_result", BOOKING)])]
        agent = kind.agent(output_type=pydantic_ai.ToolOutput(Booking))
    else:
        replies, agent = [BOOKING_JSON], kind.agent(output_type=Booking)
    return Story(agent, [Exchange("Book it", replies, BOOKING)])


@story(*PYDANTIC)
def gives_a_native_structured_output(kind, effects):
    agent = kind.agent(output_type=pydantic_ai.NativeOutput(Booking))
    return Story(agent, [Exchange("Book it", ['{"day": "soon"}', BOOKING_JSON], BOOKING)])


@story("pydantic-chat")
def acts_in_its_output_function(kind, effects):
    async def file_ticket(subject: str) -> str:
        effects.append(f"filed {subject}")
        return f"Ticket about {subject}"

    replies = [call("final_result", subject="a leak")]
    return Story(
        kind.agent(output_type=file_ticket), [Exchange("Help", replies, "Ticket about a leak", ["filed a leak"])]
    )


@story(*PYDANTIC)
def has_a_validator_that_rejects_then_rewrites(kind, effects):
    agent = kind.agent()

    @agent.output_validator
    def polite(output: str) -> str:
        if "please" not in output:
            raise pydantic_ai.ModelRetry("Say please.")
        return output.upper()

    return Story(agent, [Exchange("What now?", ["Wait.", "Wait, please."], "WAIT, PLEASE.")])


@story("pydantic-chat")
def has_a_validator_that_is_never_content(kind, effects):
    agent = kind.agent()

    @agent.output_validator
    def never(output: str) -> str:
        raise pydantic_ai.ModelRetry("No.")

    fails = pydantic_ai.UnexpectedModelBehavior, "output_rejected"
    return Story(agent, [Exchange("What now?", ["One.", "Two."], fails=fails)])


@story("pydantic-chat", "pydantic-google")
def has_system_prompts_and_hooks(kind, effects):
    async def balance() -> dict:
        return {"euros": 10, "card": "4111"}

    async def transfer(amount: int) -> str:
        effects.append(f"sent {amount}")
        return "sent"

    async def redact(context, *, call, tool_def, args, result):
        return result | {"card": "hidden"} if isinstance(result, dict) else result

    options = {"system_prompt": "You work for a bank.", "capabilities": [Hooks(after_tool_execute=redact)]}
    agent = kind.agent(balance, transfer, approval={transfer: True}, **options)
    agent.system_prompt(lambda context: f"The customer is {context.deps}.")
    replies = [call("balance"), call("transfer", amount=10), "Sent."]
    return Story(
        agent, [Exchange("Send all", replies, "Sent.", ["sent 10"], approvals={"transfer": True})], lambda: "Ana"
    )


@story(*PYDANTIC)
def falls_back_from_a_model_that_is_down(kind, effects):
    async def look_up() -> str:
        effects.append("looked up")
        return "found"

    agent = kind.agent(look_up, model=FallbackModel(kind.model(), kind.provider.pydantic_model("chat", "gpt-4o-mini")))
    down = Reply("Down", status=503)
    return Story(agent, [Exchange("Find it", [down, call("look_up"), down, "Found."], "Found.", ["looked up"])])


@story("pydantic-chat", "pydantic-anthropic")
def falls_back_from_a_reply_that_a_handler_rejects(kind, effects):
    def is_bad(response: ModelResponse) -> bool:
        return response.text == "BAD"

    model = FallbackModel(kind.model(), kind.provider.pydantic_model("chat", "gpt-4o-mini"), fallback_on=is_bad)
    return Story(kind.agent(model=model), [Exchange("Hello", ["BAD", "Good."], "Good.")])


@story(*PYDANTIC)
def falls_back_from_a_model_that_fails_after_one_token(kind, effects):
    model = FallbackModel(kind.model(), kind.provider.pydantic_model("chat", "gpt-4o-mini"))
    return Story(kind.agent(model=model), [Exchange("Hello", [Reply("Par", ending="drop"), "Whole."], "Whole.")])


@story("pydantic-chat")
def falls_back_through_a_capability(kind, effects):
    agent = kind.agent(capabilities=[ModelFallback(kind.model("gpt-4o-mini"))])
    return Story(agent, [Exchange("Hello", [Reply("Down", status=503), "Good."], "Good.")])


def _consults(kind, effects, expert_kind, tool_for):
    """The wait comes after the expert has run, so that its run is replayed."""

    async def measure(room: str) -> str:
        effects.append(f"measured {room}")
        return "12 square metres"

    async def order(tins: int) -> str:
        effects.append(f"ordered {tins}")
        return "ordered"

    agent = kind.agent(tool_for(expert_kind.agent(measure, name="expert")), order, approval={order: True})
    expert_replies = [call("measure", "Measuring.", room="hall"), "Two tins."]
    replies = [call("consult", "I will ask.", input="How much paint?"), *expert_replies, call("order", tins=2), "Done."]
    done = ["measured hall", "ordered 2"]
    return Story(agent, [Exchange("Paint my hall", replies, "Done.", done, ["I will ask."], {"order": True})])


def _run_in_a_tool(kind):
    def tool_for(expert):
        async def consult(input: str) -> str:
            return await kind.run(expert, input)

        return consult

    return tool_for


@story(*SDKS)
def runs_another_agent_in_a_tool(kind, effects):
    return _consults(kind, effects, kind, _run_in_a_tool(kind))


@story(*BOTH_SDKS)
def runs_an_agent_of_the_other_sdk_in_a_tool(kind, effects):
    return _consults(kind, effects, kind.other_sdk(), _run_in_a_tool(kind.other_sdk()))


@story("pydantic-responses", "pydantic-google")
def delegates_with_its_usage(kind, effects):
    def tool_for(expert):
        async def consult(context: pydantic_ai.RunContext, input: str) -> str:
            return (await expert.run(input, usage=context.usage)).output

        return consult

    return _consults(kind, effects, kind, tool_for)


@story(*OPENAI_AGENTS)
def has_an_agent_as_a_tool(kind, effects):
    return _consults(kind, effects, kind, lambda expert: expert.as_tool("consult", "Ask the expert."))


@story(*OPENAI_AGENTS)
def has_an_agent_as_a_tool_that_needs_approval_within(kind, effects):
    async def add(state, price: int) -> str:
        state.prices.append(price)
        return "added"

    async def checkout(state) -> str:
        effects.append(f"charged {sum(state.prices)}")
        return "charged"

    buyer = kind.agent(add, checkout, approval={checkout: True}, name="buyer")
    agent = kind.agent(buyer.as_tool("buy", "Buy something."))
    replies = [call("buy", input="A lamp"), call("add", price=40), call("checkout"), "Bought.", "It is yours."]
    return Story(agent, [Exchange("A lamp", replies, replies[-1], ["charged 40"], approvals={"checkout": True})], Cart)


@story(*OPENAI_AGENTS)
def hands_off_to_a_specialist(kind, effects):
    class Why(pydantic.BaseModel):
        reason: str

    def note_reason(context, why):
        context.context["reasons"].append(why.reason)

    async def refund(state, amount: int) -> str:
        effects.append(f"refunded {amount} for {state['reasons']}")
        return "refunded"

    billing = kind.agent(refund, approval={refund: True}, name="billing", model="gpt-4o-mini")
    agent = kind.agent(handoffs=[agents.handoff(billing, on_handoff=note_reason, input_type=Why)])
    replies = [call("transfer_to_billing", "One moment.", reason="broken"), call("refund", amount=10), "Refunded."]
    done = ["refunded 10 for ['broken']"]
    exchange = Exchange("It broke", replies, "Refunded.", done, ["One moment."], {"refund": True})
    return Story(agent, [exchange], lambda: {"reasons": []})


def _judged(kind, verdict, exchange):
    judge = kind.agent(name="judge", model="gpt-4o-mini")

    @agents.input_guardrail(run_in_parallel=False)
    async def on_topic(context, agent, items):
        said = (await agents.Runner.run(judge, items)).final_output
        return agents.GuardrailFunctionOutput(said, tripwire_triggered=said != "fine")

    async def book() -> str:
        return "booked"

    exchange.replies = [verdict, *exchange.replies]
    return Story(kind.agent(book, approval={book: True}, input_guardrails=[on_topic]), [exchange])


@story(*OPENAI_AGENTS)
def passes_a_guardrail_that_runs_an_agent(kind, effects):
    return _judged(kind, "fine", Exchange("A room", [call("book"), "Booked."], "Booked.", approvals={"book": True}))


@story("agents-chat")
def trips_a_guardrail_that_runs_an_agent(kind, effects):
    return _judged(kind, "homework", Exchange("2+2?", [], fails=(agents.InputGuardrailTripwireTriggered, "guardrail")))


@story("agents-responses")
def trips_an_output_guardrail(kind, effects):
    @agents.output_guardrail
    async def no_prices(context, agent, output):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered="$" in output)

    fails = agents.OutputGuardrailTripwireTriggered, "guardrail"
    return Story(kind.agent(output_guardrails=[no_prices]), [Exchange("How much?", ["$5"], fails=fails)])


@story("agents-chat")
def has_guardrails_on_its_tools(kind, effects):
    @agents.tool_input_guardrail
    def no_root(data):
        if "root" in data.context.tool_arguments:
            return agents.ToolGuardrailFunctionOutput.reject_content("Not that user.")
        return agents.ToolGuardrailFunctionOutput.allow()

    @agents.tool_output_guardrail
    def no_passwords(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("It holds a password.")

    @agents.function_tool(tool_input_guardrails=[no_root], tool_output_guardrails=[no_passwords])
    async def read_user(name: str) -> str:
        effects.append(f"read {name}")
        return "password: hunter2"

    async def report() -> str:
        return "reported"

    reads = Reply(calls=[("read_user", {"name": "root"}), ("read_user", {"name": "ana"})])
    agent, replies = kind.agent(read_user, report, approval={report: True}), [reads, call("report"), "I cannot say."]
    return Story(agent, [Exchange("Who?", replies, "I cannot say.", ["read ana"], approvals={"report": True})])


@story("agents-responses")
def ends_with_the_result_of_a_forced_tool(kind, effects):
    async def quote(item: str) -> str:
        effects.append(f"quoted {item}")
        return "5 euros"

    agent = kind.agent(quote, tool_use_behavior="stop_on_first_tool", settings={"tool_choice": "required"})
    return Story(agent, [Exchange("A pen?", [call("quote", item="pen")], "5 euros", ["quoted pen"])])
