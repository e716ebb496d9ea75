"""A turn's journal, as one attempt reads and adds to it."""

import hmac
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeep.core.catalog import AgentKind
from turnkeep.core.journal import Decision, Step, Wait

_HEADER = "journal"
_ASKED_AGAIN = "The agent now asks something other than what was decided before, so that decision does not cover this."


class _Header(msgspec.Struct):
    kind: AgentKind
    salt: bytes


class Start(msgspec.Struct):
    """That a tool call has begun, and so has passed its approval policy."""

    tool: str
    was_approved: bool = False

    def as_step(self) -> Step:
        return Step(msgspec.msgpack.encode(self), kind="start")


class Journal:
    def __init__(
        self,
        kind: AgentKind,
        steps: Mapping[str, Step],
        decisions: Iterable[Decision],
        write: Callable[[str, Step], None],
    ) -> None:
        self.steps: dict[str, Step] = {}
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._decisions: defaultdict[str, list[Decision]] = defaultdict(list)
        self._write = write
        self.adopt(steps, decisions)
        stored = steps.get(_HEADER)
        self._header = msgspec.msgpack.decode(stored.value, type=_Header) if stored else _Header(kind, os.urandom(16))

    @property
    def kind(self) -> AgentKind:
        """That of the agent which began the turn."""
        return self._header.kind

    def adopt(self, steps: Mapping[str, Step], decisions: Iterable[Decision] = ()) -> None:
        """Take in what is stored already."""
        for key, step in steps.items():
            if key not in self.steps:
                self.steps[key] = step
                self._children[key.rpartition("/")[0]].append(key)
        for decision in decisions:
            self._decisions[decision.asked.key].append(decision)

    def digest(self, *content: object) -> str:
        """A part of a key. Keys are stored in the clear, so a plain hash of short content could be guessed."""
        return hmac.digest(self._header.salt, ascii(content).encode(), "sha256").hex()[:16]

    def add(self, key: str, step: Step) -> None:
        self.begin()
        self.adopt({key: step})
        self._write(key, step)

    def begin(self) -> None:
        """Store the header with its salt. A key with a digest is of no use to a later attempt without it."""
        if _HEADER not in self.steps:
            self.steps[_HEADER] = Step(msgspec.msgpack.encode(self._header))
            self._write(_HEADER, self.steps[_HEADER])

    def children(self, key: str) -> Sequence[str]:
        return self._children.get(key, ())

    def decisions(self, key: str) -> Sequence[Decision]:
        """Those of the requests that were made under this key, oldest first."""
        return self._decisions.get(key, ())

    def decided_keys(self) -> Collection[str]:
        return self._decisions.keys()

    def decision_on(self, wait: Wait, repeat: int = 0) -> Decision | None:
        """The decision on exactly this request. A tool that asks the same twice needs two."""
        alike = [each for each in self.decisions(wait.key) if shown(each.asked) == shown(wait)]
        return alike[repeat] if repeat < len(alike) else None


def started(journal: Journal, call_key: str) -> Start | None:
    step = journal.steps.get(f"{call_key}/start")
    return msgspec.msgpack.decode(step.value, type=Start) if step else None


def asked_again(wait: Wait) -> Wait:
    return replace(wait, details=replace(wait.details, asked_again_because=_ASKED_AGAIN))


def canonical(arguments: str) -> Any:
    """Equal for two spellings of the same arguments."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.encode(msgspec.json.decode(arguments or "{}"), order="sorted")
    return arguments


def shown(wait: Wait) -> tuple[object, ...]:
    """All that a decision covers."""
    details = wait.details
    return wait.kind, wait.name, canonical(details.arguments or ""), details.question, details.choices
