"""What every operation shares. FastAPI reads the request, and msgspec writes the views that the client returns."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from turnkeep.core.refusals import Invalid
from turnkeep.http.api.document import REFUSALS, documented
from turnkeep.http.auth import caller

PREFIX = "/v1"
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


def as_json(view: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(view), status, media_type="application/json")


def _query_names(dependant: Dependant) -> set[str]:
    return {field.alias for field in dependant.query_params}.union(*map(_query_names, dependant.dependencies))


class _Authenticated(APIRoute):
    """Not a dependency, because FastAPI would read a stranger's body before it ran that."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, known = super().get_route_handler(), _query_names(self.dependant)

        async def authenticated(request: Request) -> Response:
            request.state.actor = await caller(request)
            if unknown := next((name for name in request.query_params if name not in known), None):
                takes = f"It takes: {', '.join(sorted(known))}." if known else "It takes none."
                raise Invalid(f"This operation has no query parameter {unknown[:50]!r}. {takes}")
            response = await handle(request)
            response.headers.update(PRIVATE)
            return response

        return authenticated


class Routes:
    def __init__(self, tag: str) -> None:
        self.router = APIRouter(prefix=PREFIX, tags=[tag], route_class=_Authenticated)

    def __call__(
        self,
        method: str,
        path: str,
        status: int = 200,
        *,
        responses: dict[int | str, Any] | None = None,
        body: dict[str, Any] | None = None,
    ) -> Callable[[Handler], Handler]:
        """The handler's return type is the documented answer. One that returns a `Response` gives `responses`.

        One that reads the request itself describes its `body`.
        """

        def add(handler: Handler) -> Handler:
            view = inspect.signature(handler).return_annotation
            code = 204 if view is None else status

            @wraps(handler)
            async def endpoint(**given: Any) -> Response:
                result = await handler(**given)
                if result is None:
                    return Response(status_code=code)
                return result if isinstance(result, Response) else as_json(result, code)

            self.router.add_api_route(
                path,
                endpoint,
                methods=[method],
                status_code=code,
                operation_id=handler.__name__,
                response_model=None,
                response_class=Response,
                openapi_extra={"requestBody": {"required": True, **body}} if body else None,
                responses={**(responses or {code: documented(view)}), **REFUSALS},
            )
            return handler

        return add
