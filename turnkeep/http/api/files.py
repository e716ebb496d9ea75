"""Uploading and downloading files. Both stream."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator
from starlette.requests import ClientDisconnect

from turnkeep.client.files import FileStream
from turnkeep.core.files import UNKNOWN_TYPE
from turnkeep.core.parts import FilePart
from turnkeep.core.refusals import Invalid
from turnkeep.http.api.inputs import LinkedChat, Me, Reason, percent_decoded
from turnkeep.http.api.routes import Routes

routes = Routes("files")

_BYTES: dict[str, Any] = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}
_INERT = {
    *(f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif")),
    *(f"audio/{kind}" for kind in ("mpeg", "wav", "ogg", "flac", "mp4", "webm")),
    *(f"video/{kind}" for kind in ("mp4", "webm")),
}
"""Only these keep their type. A page that makes a `blob:` URL of a download keeps the type and drops the headers."""

Name = Annotated[
    str | None,
    Header(alias="Turnkeep-File-Name", description="The file's name, as percent-encoded UTF-8."),
    AfterValidator(percent_decoded),
]


def served_type(media_type: str | None) -> str:
    return media_type if media_type in _INERT else UNKNOWN_TYPE


@routes("POST", "/files", 201, body=_BYTES)
async def upload_file(request: Request, me: Me, name: Name = None) -> FilePart:
    """The body is the file itself, and `Content-Type` its media type. Name its `id` in a message within a day."""
    media_type, length = request.headers.get("content-type"), request.headers.get("content-length")
    if (media_type or "").lower().startswith("multipart/form-data"):
        raise Invalid("Send the file itself as the body, not a form. With curl, use --data-binary @PATH.")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Invalid("Send the file as it is, with no Content-Encoding.")
    try:
        return await me.upload(FileStream(request.stream(), media_type, name, int(length) if length else None))
    except ClientDisconnect:
        raise Invalid("The upload broke off. Send it again.") from None


@routes("GET", "/chats/{chat_id}/files/{file_id}", responses={200: {"description": "The file.", **_BYTES}})
async def download_file(chat: LinkedChat, file_id: str, reason: Reason = None) -> Response:
    """Always an attachment. Pictures, sound and video keep their media type, and no other file does."""
    file = await chat.open_file(file_id, reason=reason)
    headers = {
        "Content-Length": str(file.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name or 'file', safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return StreamingResponse(file, 200, headers, served_type(file.media_type))
