"""The folder in which `turnkeep dev` keeps everything between runs."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from turnkeep.core.refusals import Misconfigured


@dataclass(frozen=True)
class DevFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "turnkeep.db"

    @property
    def temporal_database(self) -> Path:
        return self.path / "temporal.db"

    @property
    def root_key(self) -> Path:
        return self.path / "root.key"

    def ensure_root_key(self, generate: Callable[[], str]) -> None:
        if self.root_key.exists():
            return
        if self.database.exists():
            raise Misconfigured(
                f"{self.root_key} is missing, and the chats beside it are sealed with it. "
                f"Put it back, or delete {self.path} to start afresh."
            )
        write_private(self.root_key, generate() + "\n")

    def write_settings(self, name: str, variables: Mapping[str, str]) -> None:
        write_private(self.path / name, json.dumps(variables, indent=2) + "\n")


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read: whole, or not at all."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def dev_folder(path: Path) -> Iterator[DevFolder]:
    """Make the folder if need be, hidden from git, and hold it against a second server."""
    lock = FileLock(path / "lock", blocking=False)
    try:
        path.mkdir(mode=0o700, exist_ok=True)
        (path / ".gitignore").write_text("*\n")
        lock.acquire()
    except Timeout:
        raise Misconfigured("`turnkeep dev` is already running in this directory. Use that one, or stop it.") from None
    except OSError as error:
        raise Misconfigured(f"{path} cannot be written: {error.strerror}. Run this in another directory.") from None
    try:
        yield DevFolder(path.absolute())
    finally:
        lock.release()
