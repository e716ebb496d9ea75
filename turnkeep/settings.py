"""Where the database, the root key and Temporal are."""

import codecs
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from opentelemetry.trace import TracerProvider

from turnkeep.codecs.root import RootKey, listed_root_keys
from turnkeep.core.refusals import Misconfigured
from turnkeep.tracing import Level

DEV_SETTINGS = Path(".turnkeep", "settings.json")


@dataclass(frozen=True, kw_only=True)
class Settings:
    database_url: str = field(repr=False)
    root_key: str | RootKey = field(repr=False)
    """As in TURNKEEP_ROOT_KEY, or a key service."""
    files_url: str | None = field(default=None, repr=False)
    """An object store for files. Without one they are kept in the database."""
    task_queue: str = "turnkeep"
    temporal: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Temporal's own TEMPORAL_* variables."""
    vault: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The VAULT_* variables, for a root key in Vault."""
    timeout: float = 30
    """Seconds that a call waits for the database, or for Temporal and a worker, before it raises `Unavailable`."""
    sweep_seconds: float = 600
    """How often the schedule starts a sweep."""
    tracing: Level = "off"
    """Whether to make OpenTelemetry spans, and whether they hold what was said."""
    tracer_provider: TracerProvider | None = None
    """By default, the one that the process has set."""
    clock: Callable[[], float] | None = None
    """For tests: the store's time, in seconds since 1970. By default it is the database's."""

    @classmethod
    def from_env(cls, **overrides: Any) -> "Settings":
        env = environment()
        found: dict[str, Any] = {
            "files_url": env.get("TURNKEEP_FILES_URL"),
            "task_queue": env.get("TURNKEEP_TASK_QUEUE", "turnkeep"),
            "temporal": {name: value for name, value in env.items() if name.startswith("TEMPORAL_")},
            "vault": {name: value for name, value in env.items() if name.startswith("VAULT_")},
            "timeout": _seconds(env, "TURNKEEP_TIMEOUT", 30),
            "sweep_seconds": _seconds(env, "TURNKEEP_SWEEP_SECONDS", 600),
            "tracing": _tracing(env),
        }
        if "database_url" not in overrides:
            found["database_url"] = database_url(env)
        if "root_key" not in overrides:
            found["root_key"] = _root_key(env)
        return cls(**found | overrides)

    def root(self) -> RootKey:
        return listed_root_keys(self.root_key, self.vault) if isinstance(self.root_key, str) else self.root_key


def _bare(value: str) -> str:
    """Without the spaces and quotes around it, which Docker's `--env-file` passes on as they are."""
    value = value.lstrip("\ufeff").strip()
    is_quoted = value[:1] in ("'", '"') and value.find(value[0], 1) == len(value) - 1
    return value[1:-1].strip() if is_quoted else value


def environment() -> dict[str, str]:
    """The process's variables. With no database among them, those that `turnkeep dev` left here fill the gaps."""
    env = {name: bare for name, value in os.environ.items() if (bare := _bare(value))}
    if "TURNKEEP_DATABASE_URL" in env or not DEV_SETTINGS.is_file():
        return env
    try:
        return {**json.loads(DEV_SETTINGS.read_bytes()), **env}
    except (ValueError, TypeError, OSError) as error:
        raise Misconfigured(f"{DEV_SETTINGS} cannot be read ({error}). Run `turnkeep dev` to write it again.") from None


def database_url(env: Mapping[str, str]) -> str:
    if url := env.get("TURNKEEP_DATABASE_URL"):
        return url
    raise Misconfigured(
        "No database is set. Set TURNKEEP_DATABASE_URL to sqlite:///PATH or postgresql://..., or run `turnkeep dev`."
    )


def _root_key(env: Mapping[str, str]) -> str | RootKey:
    if key := env.get("TURNKEEP_ROOT_KEY"):
        return key
    if path := env.get("TURNKEEP_ROOT_KEY_FILE"):
        try:
            stored = Path(path).expanduser().read_bytes()
            return stored.decode("utf-16" if stored.startswith(codecs.BOM_UTF16_LE) else "utf-8", errors="replace")
        except OSError as error:
            raise Misconfigured(
                f"TURNKEEP_ROOT_KEY_FILE names {path}, which cannot be read: {error.strerror}."
            ) from None
    raise Misconfigured(
        "No root key is set. Make one with `turnkeep keys generate`, keep it safe, "
        "and set TURNKEEP_ROOT_KEY or TURNKEEP_ROOT_KEY_FILE."
    )


def _tracing(env: Mapping[str, str]) -> str:
    if (level := env.get("TURNKEEP_TRACING", "off").lower()) not in get_args(Level):
        raise Misconfigured("TURNKEEP_TRACING must be off, facts or content.")
    return level


def _seconds(env: Mapping[str, str], name: str, default: float) -> float:
    try:
        if 0 < (seconds := float(env.get(name, default))) < 10**9:
            return seconds
    except ValueError:
        pass
    raise Misconfigured(f"{name} must be a number of seconds above zero.")
