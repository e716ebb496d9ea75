"""An agent whose fake model says which files it was given, and ways to look at stored files.

`draw` calls a tool that returns a picture, `hold NAME` waits for `open(NAME)`, and `flaky` fails once.
"""

import asyncio
import os
import sys
from collections import defaultdict

import pytest
from pydantic_ai import Agent, BinaryContent
from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.services.privacy.looking import rows
from turnkeep import Command, File
from turnkeep.worker import App

PNG = b"\x89PNG\r\n\x1a\n"
CHART = PNG + b"a chart"

everywhere = pytest.mark.parametrize("system", ["sqlite", "postgres", "s3"], indirect=True)
on_both_databases = pytest.mark.parametrize("system", ["sqlite", "postgres"], indirect=True)


def picture(size=40, name="shelf.png"):
    return File(PNG + os.urandom(size - len(PNG)), "image/png", name)


def file_ids(done):
    return [part.id for part in done.message_parts if part.type == "file"]


async def blobs_of(system, chat_id):
    return {row.blob_id for row in await rows(system, "files", chat_id=chat_id)}


async def traces_of(system, blob_ids, s3=None):
    """The rows and objects that are left of these blobs."""
    found = [row for each in blob_ids for row in await rows(system, "blobs", id=each)]
    found += [row for each in blob_ids for row in await rows(system, "pieces", blob_id=each)]
    return found + [path for path in (s3.objects() if s3 else ()) if path.split("/")[1] in blob_ids]


class Eyes:
    def __init__(self):
        self.seen, self.text = [], ""
        """The bytes of each file in the latest request, and its new message."""
        self._gates, self._has_failed = defaultdict(asyncio.Event), False

    def open(self, name):
        self._gates[name].set()

    async def stream(self, messages, info):
        parts = [part for each in messages for part in each.parts if isinstance(part, UserPromptPart | ToolReturnPart)]
        contents = [part.content if isinstance(part.content, list) else [part.content] for part in parts]
        self.seen = [each.data for content in contents for each in content if isinstance(each, BinaryContent)]
        if isinstance(parts[-1], UserPromptPart):
            self.text = contents[-1][0]
            if self.text == "draw":
                yield {0: DeltaToolCall("draw", "{}")}
                return
            if self.text.startswith("hold"):
                await self._gates[self.text.partition(" ")[2]].wait()
            if self.text == "flaky":
                self._has_failed = not self._has_failed
                if self._has_failed:
                    raise ValueError("Not this time.")
        yield f"{len(self.seen)} seen"


def draw() -> BinaryContent:
    """Draw a chart."""
    return BinaryContent(CHART, media_type="image/png")


def files_app(eyes):
    app = App([Agent(FunctionModel(stream_function=eyes.stream), name="support", tools=[draw])])
    app.add(Command([sys.executable, "-c", "print('ran')"]), name="program")
    return app
