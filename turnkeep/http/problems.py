"""Every error as problem details (RFC 9457), with a stable `code`."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from turnkeep.core.refusals import Invalid, NotFound, RateLimited, Refused, TooLarge, TurnkeepError, Unavailable

MEDIA_TYPE = "application/problem+json"

logger = logging.getLogger("turnkeep")

_CODES = {401: "unauthenticated", **{kind.status: kind.code for kind in (Invalid, NotFound, TooLarge)}}


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return Response(json.dumps(body), status, headers, MEDIA_TYPE)


def _described(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not JSON: {fault['ctx']['error'].removesuffix(' at')} at character {fault['loc'][-1]}."
    if isinstance(fault.get("input"), bytes):  # FastAPI parses a body only if it is declared as JSON
        return "Send the body with `Content-Type: application/json`."
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"


async def as_problem(request: Request, error: Exception) -> Response:
    match error:
        case RateLimited():
            return problem(error.status, error.code, str(error), {"Retry-After": str(error.retry_after)})
        case Refused():
            return problem(error.status, error.code, str(error))
        case Unavailable():
            return problem(503, "unavailable", str(error), {"Retry-After": "1"})
        case HTTPException(status_code=status):
            return problem(status, _CODES.get(status, HTTPStatus(status).name.lower()), error.detail, error.headers)
        case RequestValidationError():  # its own form repeats the input
            return problem(Invalid.status, Invalid.code, "; ".join(map(_described, error.errors()[:5])))
        case TurnkeepError():
            logger.error("A request failed", exc_info=error)
    return problem(500, "internal", "The server failed. Its log says where.")


def answer_with_problems(app: FastAPI) -> None:
    for kind in (TurnkeepError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, as_problem)
