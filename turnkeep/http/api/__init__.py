"""The client's operations as JSON over HTTP. Every rule is the client's: these routes only translate."""

from fastapi import FastAPI

from turnkeep.http.api import (
    chats,
    deleting,
    files,
    imports,
    ratings,
    requests,
    search,
    sharing,
    tenant,
    turns,
    webhooks,
)
from turnkeep.http.api.document import describe


def add_api(app: FastAPI) -> None:
    for subject in (tenant, chats, search, turns, ratings, deleting, files, imports, sharing, requests, webhooks):
        app.include_router(subject.routes.router)
    describe(app)
