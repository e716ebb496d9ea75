"""Logs that hold no content.

Libraries put what they were handling into messages and exceptions. So an exception is logged as its type and frames,
and another logger's message only as it is written in the source, with no values filled in.
"""

import json
import linecache
import logging
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from turnkeep.core.refusals import Misconfigured, Unavailable
from turnkeep.settings import environment

WITHHELD = "[withheld: it may hold content]"

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
_TEMPORAL_FACTS = ("workflow_id", "run_id", "workflow_run_id", "activity_type", "attempt")
_CHAINED = 8


class ContentFreeFormatter(logging.Formatter):
    def __init__(self, in_full: Iterable[str] = (), *, as_json: bool = True) -> None:
        """`in_full` names the loggers, besides turnkeep's, whose messages are known to hold no content."""
        super().__init__()
        self._as_json = as_json
        self._in_full = tuple(f"{name}." for name in ("turnkeep", *in_full))

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        if f"{record.name}.".startswith(self._in_full):
            line |= {"message": record.getMessage(), **getattr(record, "facts", {})}
        else:
            line |= {"message": _as_in_source(record), "source": f"{record.pathname}:{record.lineno}"}
        for context in (getattr(record, f"temporal_{kind}", None) for kind in ("workflow", "activity")):
            if isinstance(context, dict):
                line |= {name: context[name] for name in _TEMPORAL_FACTS if name in context}
        if record.exc_info and record.exc_info[1]:
            line["exceptions"] = [_described(error) for error in _chain(record.exc_info[1])]
        return json.dumps(line, default=str) if self._as_json else _as_text(line)


def _as_text(line: dict[str, Any]) -> str:
    rows = [
        "{time} {level} {logger}: {message}".format_map(line) + (f" ({line['source']})" if "source" in line else "")
    ]
    for error in line.get("exceptions", ()):
        rows += [f"  {error['type']} {error.get('message', '')}", *(f"    {frame}" for frame in error["frames"])]
    return "\n".join(rows)


def _as_in_source(record: logging.LogRecord) -> str:
    template = str(record.msg).partition(" ({")[0].strip()  # Temporal's SDK appends its context
    return template if any(template in line for line in linecache.getlines(record.pathname)) else WITHHELD


def _chain(first: BaseException) -> Iterator[BaseException]:
    error: BaseException | None = first
    for _ in range(_CHAINED):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__


def _described(error: BaseException) -> dict[str, Any]:
    frames = traceback.walk_tb(error.__traceback__)
    described: dict[str, Any] = {
        "type": type(error).__qualname__,
        "frames": [f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}" for frame, number in frames],
    }
    if isinstance(error, Misconfigured | Unavailable):
        described["message"] = str(error)
    return described


def start_logging(*, as_json: bool = True) -> None:
    """Send this process's logs to standard error, unless it has set up logging itself."""
    if logging.getLogger().handlers:
        return
    env = environment()
    if (level := env.get("TURNKEEP_LOG_LEVEL", "info").upper()) not in _LEVELS:
        raise Misconfigured(f"TURNKEEP_LOG_LEVEL must be one of: {', '.join(_LEVELS).lower()}.")
    in_full = env.get("TURNKEEP_LOG_IN_FULL", "").replace(",", " ").split()
    handler = logging.StreamHandler()
    handler.setFormatter(ContentFreeFormatter(in_full, as_json=as_json))
    logging.basicConfig(handlers=[handler], level="ERROR" if level == "ERROR" else "WARNING")
    logging.captureWarnings(True)
    for name in ("turnkeep", *in_full):
        logging.getLogger(name).setLevel(level)
    # The SDK's core sees only what Temporal sees, which is sealed.
    core = LogForwardingConfig(logging.getLogger("turnkeep.temporal"), append_target_to_name=False)
    telemetry = TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, core))
    with suppress(RuntimeError):  # the process has a runtime of its own
        Runtime.set_default(Runtime(telemetry=telemetry))
