"""The HTTP server. It is written on a bare socket, so that it can hang, or drop a connection, at any byte."""

import asyncio
import inspect
import json
from contextlib import suppress

import h11

from tests.fake_provider.models import agents_model, pydantic_model
from tests.fake_provider.reply import Reply
from tests.fake_provider.request import Request


class FakeProvider:
    def __init__(self, *replies, refuses=(), context_limit=None):
        self.replies = list(replies) or ["Hello"]
        """Each is text, a `Reply`, or a function, sync or async, from the `Request` to either."""
        self.refuses = set(refuses)
        """Fields that get a 400, such as `store` and `stream`. Such a request uses up no reply."""
        self.context_limit = context_limit
        """A request of more tokens gets its API's own 400, and uses up no reply."""
        self.requests = []
        self.refused = []
        """Those of the requests that `refuses` or `context_limit` turned away."""
        self.hanging = asyncio.Event()
        """Set once a reply has begun to hang."""
        self.hung_up = asyncio.Event()
        """Set once the client of a hanging reply has closed its connection."""
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, error_type, *_):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections)
        if error_type is None:
            faults = [(fault, request.messages) for request in self.requests for fault in request.faults()]
            assert not faults, faults[0]

    def pydantic_model(self, api="chat", name=None, **options):
        return pydantic_model(self.url, api, name, **options)

    def agents_model(self, api="chat", name=None, **options):
        return agents_model(self.url, api, name, **options)

    async def _serve(self, reader, writer):
        self._connections.add(asyncio.current_task())
        try:
            with suppress(ConnectionError, h11.RemoteProtocolError, asyncio.CancelledError):
                if request := await _read(reader):
                    self.requests.append(request)
                    await self._answer(request, reader, writer)
        finally:
            writer.close()
            self._connections.remove(asyncio.current_task())

    def _refusal(self, request):
        unknown = [name for name in self.refuses if (request.streamed if name == "stream" else name in request.body)]
        if unknown:
            error = request.format.error(400, _UNKNOWN.get(unknown[0], f"Unknown parameter: '{unknown[0]}'."))
        elif self.context_limit and request.tokens > self.context_limit:
            error = request.format.too_long(request.tokens, self.context_limit)
        else:
            return None
        self.refused.append(request)
        return Reply(status=400, body=json.dumps(error), headers={"content-type": "application/json"})

    async def _next_reply(self, request):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(request) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    async def _answer(self, request, reader, writer):
        reply = self._refusal(request) or await self._next_reply(request)
        status, content_type, pieces = _written(reply, request)
        headers = {"content-type": content_type, "transfer-encoding": "chunked", "connection": "close"}
        headers |= {name.lower(): value for name, value in reply.headers.items()}
        lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        writer.write("\r\n".join(lines).encode())
        for data in (piece.encode() for piece in pieces if piece):
            writer.write(b"%x\r\n%s\r\n" % (len(data), data))
        if reply.before_ending:
            await reply.before_ending()
        if reply.ending == "hang":
            self.hanging.set()
            with suppress(ConnectionError):
                await reader.read()
            self.hung_up.set()
        elif reply.ending != "drop":
            writer.write(b"0\r\n\r\n")
        await writer.drain()


_UNKNOWN = {
    "store": 'Invalid JSON payload received. Unknown name "store": Cannot find field.',
    "stream": "Unsupported value: 'stream' does not support true with this model.",
}


def _written(reply, request):
    """The status, the content type and the pieces of the body."""
    api = request.format
    if reply.body is not None:
        return reply.status, "text/html", [reply.body]
    if reply.status != 200:
        return reply.status, "application/json", [json.dumps(api.error(reply.status, reply.whole_text))]
    if not request.streamed:
        whole = api.whole(reply, request)
        text, status = json.dumps(whole), 529 if whole.get("type") == "error" else 200
        return status, "application/json", [text if reply.ending == "finish" else text[: len(text) // 2]]
    start, end = api.events(reply, request)
    pieces = [
        (f"event: {event['type']}\n" if api.NAMES_EVENTS else "") + f"data: {json.dumps(event)}\n\n"
        for event in start + (end if reply.ending == "finish" else [])
    ]
    return 200, "text/event-stream", pieces + [f"data: {data}\n\n" for data in reply.last_words]


async def _read(reader):
    connection, body = h11.Connection(h11.SERVER), bytearray()
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(1 << 20))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            headers = {name.decode(): value.decode() for name, value in head.headers}
            path, _, query = head.target.decode().partition("?")
            return Request(path, headers, json.loads(body), query)
        else:
            return None
