import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider, Reply
from tests.system import System, eventually
from turnkeep.http.app import create_app
from turnkeep.http.server import serving
from turnkeep.worker import App

MARKER = "tapir-marker"
SDKS = ("pydantic_ai", "openai_agents")


async def look(note: str) -> str:
    return f"{note} found"


def model(request):
    return Reply(calls=[("look", {"note": MARKER})]) if request.messages[-1][0] == "user" else f"{MARKER} done"


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def tracers(exporter):
    tracers = TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    return tracers


async def spans_in(exporter, trace_id):
    async def ended():
        spans = [span for span in exporter.get_finished_spans() if span.context.trace_id == trace_id]
        return spans if any(span.name.startswith("invoke_agent") for span in spans) else None

    return await eventually(ended)


@pytest.mark.parametrize("level", ["off", "facts", "content"])
async def test_one_trace_runs_from_the_caller_to_the_model_and_tools(settings_on, temporal, exporter, tracers, level):
    settings = settings_on("sqlite", tracing=level, tracer_provider=tracers)
    host = await Client.connect(temporal.address, interceptors=[TracingInterceptor(tracers.get_tracer("host"))])
    async with FakeProvider(model) as provider:
        app = App([Sdk(kind, provider.url).agent(look, name=kind) for kind in SDKS])
        async with app.running(settings, temporal=host) as chats:
            acme = await System(settings, chats, None).tenant()
            for kind, session in zip(SDKS, (kim := acme.as_person("kim"), kim.by_signal), strict=True):
                with tracers.get_tracer("shop").start_as_current_span("checkout") as caller:
                    turn = await session.start(kind, MARKER)
                assert (await turn.result()).answer == f"{MARKER} done"
                trace_id = caller.get_span_context().trace_id
                if level == "off":
                    assert not [s for s in exporter.get_finished_spans() if s.instrumentation_scope.name == "turnkeep"]
                    continue
                spans = await spans_in(exporter, trace_id)
                own = [span for span in spans if span.instrumentation_scope.name == "turnkeep"]
                names = sorted(span.name.split()[0] for span in own)
                assert names == ["chat", "chat", "execute_tool", "invoke_agent", "turnkeep", "turnkeep"]
                assert {span.attributes["gen_ai.conversation.id"] for span in own} == {turn.chat_id}
                assert len(spans) > len(own) + 1  # the host's interceptor made the others
                assert (MARKER in "".join(span.to_json() for span in spans)) == (level == "content")


@pytest.mark.slow
async def test_an_http_request_names_the_trace(settings_on, exporter, tracers):
    async def echo(message):
        return message

    settings = settings_on("sqlite", tracing="facts", tracer_provider=tracers)
    async with App([echo]).running(settings) as chats, serving(create_app(chats)) as url:
        acme = await System(settings, chats, None).tenant()
        token = await acme.create_token(person="kim")
        headers = {"authorization": f"Bearer {token.secret}", "traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
        async with httpx2.AsyncClient(trust_env=False) as http:
            response = await http.post(f"{url}/v1/chats", json={"agent": "echo", "message": "Hi"}, headers=headers)
        assert response.status_code == 201
        names = {span.name for span in await spans_in(exporter, int("ab" * 16, 16))}
        assert names >= {"turnkeep send turn", "turnkeep admit turn", "invoke_agent echo"}
