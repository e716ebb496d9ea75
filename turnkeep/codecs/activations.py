"""Keeps a payload's metadata from wedging a workflow.

Temporal's worker acts on some metadata before it asks the codec: it unpacks a "system payload", and looks for a
"reference" in external storage. If that fails, so does the workflow task, for ever. Anyone who can signal a workflow
can set such metadata, and no public hook comes earlier. So this is the one place that wraps a private method.
"""

import logging
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload, SearchAttributes
from temporalio.worker import Worker

from turnkeep.codecs.payloads import JSON, REFERENCE, SEALED
from turnkeep.core.wire import UNOPENED

logger = logging.getLogger("turnkeep")

_OWN_METADATA = [{"encoding": encoding} for encoding in (SEALED, REFERENCE, JSON, UNOPENED)]


def _payloads_in(message: Message) -> Iterator[Payload]:
    if isinstance(message, Payload):
        yield message
    elif not isinstance(message, SearchAttributes):  # the server checks these, and their metadata names their type
        for field, value in message.ListFields():
            if isinstance(value, Message):
                yield from _payloads_in(value)
            elif field.message_type:
                for item in value.values() if field.message_type.GetOptions().map_entry else value:
                    if isinstance(item, Message):
                        yield from _payloads_in(item)


def _drop_foreign_metadata(activation: Message) -> None:
    for payload in _payloads_in(activation):
        kept = {"encoding": payload.metadata.get("encoding", b"")}
        payload.metadata.clear()
        if kept in _OWN_METADATA:
            payload.metadata.update(kept)


def ignore_foreign_metadata(worker: Worker) -> None:
    """Show the worker only the metadata that turnkeep writes. If the method is gone, warn and run without the guard."""
    workflows: Any = getattr(worker, "_workflow_worker", None)
    handle = getattr(workflows, "_handle_activation", None)
    if handle is None:
        logger.warning(
            "With this version of temporalio, a crafted signal from someone who can reach Temporal may stall a chat. "
            "Upgrade turnkeep."
        )
        return

    async def guarded(activation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(activation, Message):
            _drop_foreign_metadata(activation)
        return await handle(activation, *args, **kwargs)

    workflows._handle_activation = guarded
