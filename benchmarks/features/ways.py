"""Each interface's way to do each thing that it has. A turn counts until its whole answer has arrived."""

import asyncio
import base64
import json
import tempfile
import uuid
from pathlib import Path

from benchmarks.rig import process


async def _done(sending):
    assert (await (await sending).result()).state == "done"


async def _applied(sending):
    (await (await sending).outcome()).raise_if_refused()


class Commands:
    """What has a signal too."""

    def __init__(self, session):
        self.kim = session

    async def send(self, chat, text, file=None):
        await _done(self.kim.chat(chat.id).send(text, files=[file] if file else []))

    async def regenerate(self, chat, turn):
        await _done(self.kim.chat(chat.id).regenerate(turn.id))

    async def edit(self, chat, turn, text):
        await _done(self.kim.chat(chat.id).edit(turn.id, text))

    async def switch(self, chat, turn):
        await _applied(self.kim.chat(chat.id).switch(turn.id))

    async def rate(self, chat, turn, comment):
        await _applied(self.kim.chat(chat.id).turn(turn.id).rate("down", comment=comment))

    async def queue(self, chat, texts):
        turns = [await self.kim.chat(chat.id).send(text, if_busy="queue") for text in texts]
        assert (await turns[-1].result()).state == "done"


class Client(Commands):
    async def upload(self, file):
        await self.kim.upload(file)

    async def download(self, chat, part):
        assert len((await self.kim.chat(chat.id).file(part.id)).data) == part.size

    async def import_chat(self, messages):
        await self.kim.import_chat("bench", messages)

    async def read(self, chat, turns):
        assert len((await self.kim.chat(chat.id).read(limit=turns)).turns) == turns

    async def search(self, words):
        assert (await self.kim.search(words)).rows

    async def totals(self):
        assert await self.kim.rating_totals()

    async def delete_turn(self, chat, turn):
        await self.kim.chat(chat.id).turn(turn.id).delete()

    async def delete_chat(self, chat):
        await self.kim.chat(chat.id).delete()


class Cli:
    """Each is a new process."""

    def __init__(self, settings):
        self._settings = settings

    async def _run(self, *words, given=None):
        with process(self._settings, "-m", "turnkeep", *words, "--tenant", "bench", "--as", "kim", "--json") as child:
            said, _ = await asyncio.to_thread(child.communicate, given)
            assert child.returncode == 0, words
        return said

    async def _conversation(self, *words, given=None):
        return await self._run("conversation", *words, given=given)

    async def _with_file(self, file, *words):
        with tempfile.NamedTemporaryFile(suffix=".png") as stored:
            Path(stored.name).write_bytes(file.data)
            await self._conversation(*words, stored.name)

    async def send(self, chat, text, file=None):
        words = "send", chat.id, text
        await (self._with_file(file, *words, "--file") if file else self._conversation(*words))

    async def regenerate(self, chat, turn):
        await self._conversation("regenerate", chat.id, turn.id)

    async def edit(self, chat, turn, text):
        await self._conversation("edit", chat.id, turn.id, given=text)

    async def switch(self, chat, turn):
        await self._conversation("switch", chat.id, turn.id)

    async def rate(self, chat, turn, comment):
        await self._conversation("rate", chat.id, "down", "--turn", turn.id, f"--comment={comment}")

    async def upload(self, file):
        await self._with_file(file, "upload")

    async def download(self, chat, part):
        with tempfile.TemporaryDirectory() as folder:
            await self._conversation("file", chat.id, part.id, "--output", f"{folder}/file")

    async def import_chat(self, messages):
        await self._conversation("import", "bench", "-", given=json.dumps(messages))

    async def read(self, chat, turns):
        await self._conversation("get", chat.id, "--limit", str(turns))

    async def search(self, words):
        assert json.loads(await self._conversation("search", words))["rows"]

    async def totals(self):
        await self._run("ratings", "totals")

    async def delete_turn(self, chat, turn):
        await self._conversation("delete", chat.id, "--turn", turn.id, "--yes")

    async def delete_chat(self, chat):
        await self._conversation("delete", chat.id, "--yes")


class OverHttp:
    def __init__(self, http):
        self._http = http

    async def _call(self, method, path, body=None, **options):
        response = await self._http.request(method, f"/v1{path}", json=body, **options)
        assert response.is_success, response.text
        return response


class Api(OverHttp):
    async def _turn(self, chat, verb, **body):
        turn = (await self._call("POST", f"/chats/{chat.id}/{verb}", body)).json()
        assert (await self._call("GET", f"/chats/{chat.id}/turns/{turn['id']}/result")).json()["state"] == "done"

    async def send(self, chat, text, file=None):
        await self._turn(chat, "turns", message=text, files=[await self.upload(file)] if file else [])

    async def regenerate(self, chat, turn):
        await self._turn(chat, "regenerate", turn=turn.id)

    async def edit(self, chat, turn, text):
        await self._turn(chat, "edit", turn=turn.id, message=text)

    async def switch(self, chat, turn):
        await self._call("POST", f"/chats/{chat.id}/switch", {"turn": turn.id})

    async def rate(self, chat, turn, comment):
        await self._call("PUT", f"/chats/{chat.id}/turns/{turn.id}/rating", {"rating": "down", "comment": comment})

    async def queue(self, chat, texts):
        for text in texts[:-1]:
            await self._call("POST", f"/chats/{chat.id}/turns", {"message": text, "if_busy": "queue"})
        await self._turn(chat, "turns", message=texts[-1], if_busy="queue")

    async def upload(self, file):
        headers = {"Content-Type": file.media_type}
        return (await self._call("POST", "/files", content=file.data, headers=headers)).json()["id"]

    async def download(self, chat, part):
        assert len((await self._call("GET", f"/chats/{chat.id}/files/{part.id}")).content) == part.size

    async def import_chat(self, messages):
        await self._call("POST", "/imports", {"agent": "bench", "messages": messages})

    async def read(self, chat, turns):
        await self._call("GET", f"/chats/{chat.id}", params={"limit": turns})

    async def search(self, words):
        assert (await self._call("POST", "/search", {"query": words})).json()["rows"]

    async def totals(self):
        assert (await self._call("GET", "/ratings")).json()

    async def delete_turn(self, chat, turn):
        await self._call("POST", f"/chats/{chat.id}/turns/{turn.id}/delete")

    async def delete_chat(self, chat):
        await self._call("DELETE", f"/chats/{chat.id}")


class FrontEnd(OverHttp):
    """A page posts all its messages each time."""

    async def send(self, chat, text, file=None):
        await self._post(chat, str(uuid.uuid4()), text, file)

    async def regenerate(self, chat, turn):
        await self._post(chat, turn.id, turn.message, regenerates=True)

    async def edit(self, chat, turn, text):
        await self._post(chat, turn.id, text, edits=True)

    def _earlier(self, chat):
        return [(str(at), ("user", "assistant")[at % 2], text) for at, text in enumerate(chat.texts)]


class AiSdk(FrontEnd):
    async def _post(self, chat, message_id, text, file=None, *, regenerates=False, edits=False):
        messages = [
            {"id": id, "role": role, "parts": [{"type": "text", "text": said}]}
            for id, role, said in (*self._earlier(chat), (message_id, "user", text))
        ]
        if file:
            url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
            messages[-1]["parts"].append({"type": "file", "mediaType": file.media_type, "url": url})
        trigger = "regenerate-message" if regenerates else "submit-message"
        body = {"id": chat.id, "messages": messages, "trigger": trigger, "messageId": message_id if edits else None}
        assert '"finishReason":"stop"' in (await self._call("POST", "/ai-sdk/bench", body)).text

    async def read(self, chat, turns):
        await self._call("GET", f"/ai-sdk/bench/{chat.id}/messages", params={"limit": turns})


class AgUi(FrontEnd):
    async def _run(self, chat, messages, **props):
        body = {"threadId": chat.id, "runId": str(uuid.uuid4()), "messages": messages, "forwardedProps": props}
        assert '"RUN_FINISHED"' in (await self._call("POST", "/ag-ui/bench", body)).text

    async def _post(self, chat, message_id, text, file=None, *, regenerates=False, edits=False):
        content = text
        if file:
            source = {"type": "data", "mimeType": file.media_type, "value": base64.b64encode(file.data).decode()}
            content = [{"type": "text", "text": text}, {"type": "image", "source": source}]
        said = *self._earlier(chat), (message_id, "user", content)
        messages = [{"id": id, "role": role, "content": each} for id, role, each in said]
        await self._run(chat, messages, **{"regenerate": True} if regenerates else {})

    async def read(self, chat, turns):
        """It loads the whole chat, up to a page."""
        await self._run(chat, [])
