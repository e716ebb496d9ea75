"""The OpenAPI document: FastAPI's account of the requests, joined with msgspec's of the answers."""

from typing import Annotated, Any

import msgspec
from fastapi import FastAPI

from turnkeep.core.refusals import BY_CODE
from turnkeep.http.problems import MEDIA_TYPE

_BEARER = {"type": "http", "scheme": "bearer", "description": "A turnkeep token, or a JWT from your identity provider."}
_schemas: dict[str, Any] = {}


class Problem(msgspec.Struct):
    """Problem details (RFC 9457)."""

    title: str
    status: int
    code: Annotated[str, msgspec.Meta(description="Stable: branch on this.", examples=list(BY_CODE))]
    detail: Annotated[str, msgspec.Meta(description="The cause, and what to do.")]


def schema_of(view: Any) -> dict[str, Any]:
    """The types that it refers to are kept for the document's components."""
    (schema,), parts = msgspec.json.schema_components([view], ref_template="#/components/schemas/{name}")
    _schemas.update(parts)
    return schema


def documented(view: Any, description: str = "Done.", media_type: str = "application/json") -> dict[str, Any]:
    content = {} if view is None else {"content": {media_type: {"schema": schema_of(view)}}}
    return {"description": description, **content}


REFUSALS: dict[int | str, Any] = {
    "4XX": documented(Problem, "Refused. Nothing has changed.", MEDIA_TYPE),
    "503": documented(Problem, "Temporal, the database or every worker is out of reach. Try again.", MEDIA_TYPE),
}


def describe(app: FastAPI) -> None:
    of_requests = app.openapi

    def whole() -> dict[str, Any]:
        document = of_requests()
        components = document.setdefault("components", {})
        components.setdefault("schemas", {}).update(_schemas)
        components["securitySchemes"] = {"HTTPBearer": _BEARER}
        document["security"] = [{"HTTPBearer": []}]
        return document

    app.openapi = whole  # type: ignore[method-assign]
