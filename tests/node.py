"""Node.js 22 from conda-forge, for the tests that run real JavaScript clients."""

import asyncio
import hashlib
import os
import shutil

from filelock import AsyncFileLock
from platformdirs import user_cache_path

from turnkeep.local.programs import conda_program


async def run_node(project, script, *args, env=None):
    """What `script` prints, run beside the packages that `project`/package.json pins. It may be TypeScript."""
    node = await conda_program("node", package="nodejs=22")
    environment = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    # Packages are installed once per user and package.json, outside the repository.
    folder = user_cache_path("turnkeep") / "npm" / hashlib.sha256((project / "package.json").read_bytes()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(folder / ".lock"):
        shutil.copytree(project, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
        if not (folder / ".installed").exists():
            quiet = "--no-audit", "--no-fund", "--no-update-notifier", "--no-package-lock", "--ignore-scripts"
            await _run(folder, environment, node.with_name("npm"), "install", *quiet)
            (folder / ".installed").touch()
    return await _run(folder, environment, node, "--experimental-strip-types", "--no-warnings", script, *args)


async def _run(folder, environment, *command):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=environment, stdout=pipe, stderr=pipe)
    try:
        printed, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, errors.decode()
    return printed.decode()
