"""Agents that are plain code: an async function, or a command."""

import asyncio
import codecs
import inspect
import os
import signal
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeep.agents.failures import TurnFailed
from turnkeep.agents.inputs import as_json, as_text, with_transcript
from turnkeep.agents.protocol import SideRequest
from turnkeep.agents.providers.faults import fault_of
from turnkeep.agents.replies import ModelRequest, Replies
from turnkeep.agents.run import Run
from turnkeep.core.catalog import AgentKind
from turnkeep.core.journal import Step
from turnkeep.core.limits import KIB
from turnkeep.core.memory import Memory
from turnkeep.core.refusals import Misconfigured
from turnkeep.core.usage import Usage

_WORKER_SETTINGS = ("TURNKEEP_", "TEMPORAL_", "VAULT_", "PG")
"""Whatever may reach the root key, the database or Temporal. libpq reads passwords and keys from PG* variables."""
_STDERR_BYTES = 2 * KIB


class _Harness:
    kind: AgentKind = "harness"

    async def _write(self, run: Run, request: ModelRequest) -> None:
        raise NotImplementedError

    async def answer(self, run: Run) -> None:
        async def send(request: ModelRequest) -> bytes:
            request.spend(Usage(cost=None), is_whole=False)
            await self._write(run, request)
            return msgspec.json.encode(run.memory_now())

        run.accept_message(run.message)
        replies = Replies(run)
        run.journal.adopt({f"{replies.reply_key(0)}/former-key": Step(b"harness")})  # as in format 1
        while True:
            try:
                memory = await replies.try_next(send)
                break
            except Exception as error:
                # A nested agent has had its own retries. Python's own errors may come from anything that it does.
                is_nested = sum(each is error for each in run.provider_errors) > 1
                is_providers = type(error).__module__ != "builtins" and fault_of(error).kind not in ("refusal", "other")
                if is_nested or not is_providers:
                    run.provider_errors.pop()
                    raise
                await replies.back_off(error)
                if run.state_type:  # it starts over
                    run.context = replace(run.context, state=run.state_type.load(run.memory))
        run.parts = run.answer.draft.as_parts()
        if memory:  # a replay has not run the harness, so the state that it left comes from the journal
            run.memory, run.state_type = msgspec.json.decode(memory, type=Memory), None

    async def complete(self, side: SideRequest, request: ModelRequest) -> None:
        return None


class Function(_Harness):
    """An async function that returns the answer, or an async generator that yields it in pieces."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        try:
            inspect.signature(function).bind("message")
        except TypeError:
            raise Misconfigured("A harness function takes one argument: the message.") from None
        self._function = function
        self.name: str | None = getattr(function, "__name__", None)

    async def _write(self, run: Run, request: ModelRequest) -> None:
        result = self._function(with_transcript(run))
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncGenerator):
            async with aclosing(result) as pieces:
                async for piece in pieces:
                    if not isinstance(piece, str):
                        raise TurnFailed(
                            "agent_error", f"The harness yielded {type(piece).__name__}. It must yield text."
                        )
                    request.say(piece)
                    await asyncio.sleep(0)  # one that never awaits could not be stopped
        elif result is not None:
            request.say(result if isinstance(result, str) else as_json(result))


class _Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.output = asyncio.StreamReader()
        self.stderr = b""
        self.exited = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.output.feed_data(data)
        else:
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]

    def connection_made(self, transport: Any) -> None:
        self._group = transport.get_pid()

    def process_exited(self) -> None:
        self.kill()  # a child left behind would hold the output open

    def connection_lost(self, exc: Exception | None) -> None:
        self.output.feed_eof()

    def kill(self) -> None:
        if not self.exited.is_set():
            self.exited.set()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)


def _without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """A platform may also give the database's URL under a name of its own, such as DATABASE_URL."""
    secrets = {environment.get(name) for name in ("TURNKEEP_DATABASE_URL", "TURNKEEP_ROOT_KEY")}
    return {
        name: value
        for name, value in environment.items()
        if not (name.startswith(_WORKER_SETTINGS) or value in secrets or "tk1_" in value)
    }


class Command(_Harness):
    """A program that reads the message on standard input and writes the answer to standard output, in UTF-8."""

    def __init__(
        self,
        arguments: Sequence[str | os.PathLike[str]],
        *,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(arguments, str) or not arguments:
            raise Misconfigured('Command takes a list of arguments, such as Command(["python", "agent.py"]).')
        self._arguments = [os.fspath(argument) for argument in arguments]
        self._env, self._cwd = dict(env or {}), cwd
        self.name: str | None = name or Path(self._arguments[0]).stem

    async def _write(self, run: Run, request: ModelRequest) -> None:
        inherited = _without_secrets(os.environ)
        try:
            transport, process = await asyncio.get_running_loop().subprocess_exec(
                _Process, *self._arguments, env=inherited | self._env, cwd=self._cwd, start_new_session=True
            )
        except OSError as error:
            raise TurnFailed(
                "agent_error", "The agent's command could not start.", f"{self._arguments[0]}: {error.strerror}"
            ) from None
        try:
            stdin: Any = transport.get_pipe_transport(0)
            if not stdin.is_closing():
                stdin.write(as_text(with_transcript(run)).encode())
                stdin.close()
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while chunk := await process.output.read(64 * KIB):
                request.say(decoder.decode(chunk))
            request.say(decoder.decode(b"", final=True))
        finally:
            process.kill()
            transport.close()
        if status := transport.get_returncode():
            said = process.stderr.decode(errors="replace").strip()
            raise TurnFailed("agent_error", f"The agent's command ended with status {status}.", said or None)
