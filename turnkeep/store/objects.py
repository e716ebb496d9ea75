"""An object store for the sealed pieces of files. Each piece is one object, so no upload is ever left half made."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from turnkeep.core.refusals import Misconfigured, Unavailable

_FORM = "TURNKEEP_FILES_URL must be s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX."


class Objects:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            from obstore import exceptions, store
        except ImportError:
            raise Misconfigured("An object store needs its driver. Install turnkeep with the extra `s3`.") from None
        self._errors, self._timeout = exceptions, timeout
        address, options = _parsed(url)
        options["retry_config"] = {"max_retries": 3, "retry_timeout": timedelta(seconds=timeout)}
        try:
            self._store = store.from_url(address, **options)
        except (exceptions.BaseError, ValueError, TypeError) as error:
            raise Misconfigured(f"TURNKEEP_FILES_URL is not accepted: {_first_line(error)}") from None

    @asynccontextmanager
    async def _reaching(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise Unavailable(f"The object store gave no answer in {self._timeout:g} seconds.") from None
        except (self._errors.PermissionDeniedError, self._errors.UnauthenticatedError, FileNotFoundError) as error:
            advice = "Check the bucket and the credentials for TURNKEEP_FILES_URL"
            raise Misconfigured(f"The object store refuses. {advice}: {_first_line(error)}") from None
        except (self._errors.BaseError, OSError) as error:
            raise Unavailable(f"The object store is out of reach: {_first_line(error)}") from None

    async def put(self, blob_id: str, position: int, sealed: bytes) -> None:
        async with self._reaching():
            await self._store.put_async(f"{blob_id}/{position}", sealed, use_multipart=False)

    async def get(self, blob_id: str, position: int) -> bytes | None:
        async with self._reaching():
            try:
                found = await self._store.get_async(f"{blob_id}/{position}")
            except FileNotFoundError:
                return None
            return bytes(await found.bytes_async())

    async def delete(self, blob_id: str) -> None:
        async with self._reaching():
            if found := await self._store.list(blob_id).collect_async():
                await self._store.delete_async([each["path"] for each in found])


def _parsed(url: str) -> tuple[str, dict[str, Any]]:
    """The query holds the library's own options, and an S3 URL may have the access key as its user and password."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise Misconfigured(_FORM) from None
    login, _, bucket = parts.netloc.rpartition("@")
    if parts.scheme not in ("s3", "gs", "az") or not bucket or (login and parts.scheme != "s3"):
        raise Misconfigured(_FORM)
    if ":" in bucket:  # the rest of a secret would be taken for the path, and shown in errors
        raise Misconfigured(f"{_FORM} Name a server with ?endpoint=URL, and write a / in a secret as %2F.")
    options: dict[str, Any] = dict(parse_qsl(parts.query))
    if login:
        key, _, secret = login.partition(":")
        options |= {"access_key_id": unquote(key), "secret_access_key": unquote(secret)}
    if options.get("endpoint", "").startswith("http://"):
        options["client_options"] = {"allow_http": True}
    return f"{parts.scheme}://{bucket}{parts.path}", options


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:400]
