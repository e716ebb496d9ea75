"""Programs that are not Python packages: the one on PATH, else conda-forge's build."""

import asyncio
import shutil
import sys
from pathlib import Path

from filelock import AsyncFileLock
from platformdirs import user_cache_path

from turnkeep.core.refusals import Misconfigured, Unavailable


async def find_program(name: str, *, package: str) -> Path:
    """The program `name` on PATH, else from the conda-forge `package`, which is installed once per user."""
    if found := shutil.which(name):
        return Path(found)
    return await conda_program(name, package=package)


async def conda_program(name: str, *, package: str, cache: Path | None = None) -> Path:
    prefix = (cache or user_cache_path("turnkeep")) / package
    # Written last, so that an interrupted installation is done again.
    installed = prefix / ".installed"
    await asyncio.to_thread(prefix.mkdir, parents=True, exist_ok=True)
    async with AsyncFileLock(prefix.parent / f"{package}.lock"):
        if not installed.exists():
            await _install(name, package, prefix)
            installed.touch()
    if found := shutil.which(name, path=prefix / "bin"):
        return Path(found)
    raise Misconfigured(f"There is no `{name}` in {prefix}. Delete that folder and try again, or put `{name}` on PATH.")


async def _install(name: str, package: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise Misconfigured(
            f"`{name}` is not on PATH. Install it, or add turnkeep's `dev-server` extra, which fetches it."
        ) from None
    print(f"Installing {package} from conda-forge into {prefix} (once)...", file=sys.stderr, flush=True)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's errors share no base class
        raise Unavailable(f"Could not install {package}: {error}. Try again, or put `{name}` on PATH.") from error
