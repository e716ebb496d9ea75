"""Calling the API as its users do."""

import json
from contextlib import asynccontextmanager


class Problem(Exception):
    def __init__(self, body):
        super().__init__(body["detail"])
        self.status, self.code = body["status"], body["code"]


def checked(response):
    if response.is_error:
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == response.status_code
        raise Problem(response.json())
    return response


async def refusal(attempt):
    try:
        await attempt
    except Problem as problem:
        return problem.status, problem.code
    return None


async def _events(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            data = json.loads(fields["data"])
            if fields.get("event") == "problem":
                raise Problem(data)
            yield {**data, "id": fields["id"]}
            fields = {}


class Api:
    def __init__(self, http, token):
        self._http, self.headers = http, {"Authorization": f"Bearer {token}"}

    @classmethod
    async def of(cls, http, tenant, name, kind="person"):
        return cls(http, (await tenant.create_token(**{kind: name})).secret)

    async def __call__(self, method, path, body=None, *, headers=None, **params):
        """The body is written with every letter outside ASCII escaped."""
        headers = {**self.headers, "Content-Type": "application/json", **(headers or {})}
        content = body if body is None or isinstance(body, str) else json.dumps(body)
        response = checked(await self._http.request(method, path, content=content, headers=headers, params=params))
        return response.json() if response.headers.get("content-type") == "application/json" else response.text

    @asynccontextmanager
    async def stream(self, chat, turn, headers=None):
        path = f"/chats/{chat}/turns/{turn}/stream"
        async with self._http.stream("GET", path, headers={**self.headers, **(headers or {})}) as response:
            if response.is_error:
                await response.aread()
            yield _events(checked(response))

    async def streamed(self, chat, turn, headers=None):
        async with self.stream(chat, turn, headers) as events:
            return [event async for event in events]


def text_in(events):
    return "".join(event["text"] for event in events if event["type"] == "text")
