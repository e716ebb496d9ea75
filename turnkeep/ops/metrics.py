"""Prometheus metrics, in prometheus-client's default registry.

No label names a person, a chat or a tenant: a tenant may be one person, whose chats could then be counted.
"""

import time

from prometheus_client import Counter, Gauge, Histogram

from turnkeep.core.commands import KINDS, Outcome
from turnkeep.core.usage import Usage
from turnkeep.core.wire import WAKE

_SECONDS = (0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300, 1800)

_running = Gauge("turnkeep_turns_running", "Turns that this worker is running.")
_waiting = Gauge("turnkeep_turns_delayed", "Turns that this worker had no room for, and that will ask again.")
_load = Gauge("turnkeep_load", "What is asked of this worker, where 1 is all that it can carry.")
_lag = Gauge("turnkeep_loop_lag_seconds", "How long the worker's streams wait for its event loop.")
_commands = Counter("turnkeep_commands", "Commands, by `applied` or a refusal's code.", ["kind", "outcome"])
_turns = Histogram(
    "turnkeep_turn_seconds",
    "Stretches of a turn on this worker, by how each ended.",
    ["agent", "end"],
    buckets=_SECONDS,
)
_tokens = Counter("turnkeep_tokens", "Tokens of the turns that were done or failed.", ["agent", "direction"])
_cost = Counter("turnkeep_cost_dollars", "Cost of the turns that were done or failed, where known.", ["agent"])
_requests = Histogram(
    "turnkeep_http_seconds",
    "HTTP requests, until the answer began.",
    ["route", "status"],
    buckets=(0.01, *_SECONDS[:7]),
)


def count_command(name: str, outcome: Outcome) -> None:
    """Anyone who reaches Temporal can choose a signal's name, so only known ones become labels."""
    if name != WAKE:
        _commands.labels(name if name in KINDS else "other", outcome.code or outcome.status).inc()


def note_load(load: float, waiting: int, lag: float) -> None:
    _load.set(load)
    _waiting.set(waiting)
    _lag.set(lag)


class Stretch:
    """Measures a turn from when this worker takes it until it ends, waits or is interrupted."""

    def __init__(self, agent: str) -> None:
        self._agent, self._end, self._began = agent, "interrupted", time.perf_counter()

    def __enter__(self) -> "Stretch":
        _running.inc()
        return self

    def ends(self, state: str, usage: Usage) -> None:
        self._end = state
        if state != "waiting":  # a turn's usage includes its earlier stretches
            _tokens.labels(self._agent, "input").inc(max(0, usage.input_tokens))
            _tokens.labels(self._agent, "output").inc(max(0, usage.output_tokens))
            _cost.labels(self._agent).inc(max(0, float(usage.cost or 0)))

    def __exit__(self, *_: object) -> None:
        _running.dec()
        _turns.labels(self._agent, self._end).observe(time.perf_counter() - self._began)


def count_request(route: str, status: int, seconds: float) -> None:
    _requests.labels(route, status).observe(seconds)
