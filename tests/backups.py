"""A fixture for tests that have the fixtures `database` and `settings`."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import make_url


@pytest.fixture
def back_up(request, database, settings, tmp_path):
    """Takes a backup as the manual says, and gives the function that restores it in place."""
    url, backup = settings.database_url, tmp_path / "backup"

    def copy(source, target):
        with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
            reading.backup(writing)

    def take():
        if database == "sqlite":
            copy(path := make_url(url).database, backup)
            return lambda: copy(backup, path)
        programs = request.getfixturevalue("postgres").bin
        subprocess.run([programs / "pg_dump", "-Fc", "--schema=turnkeep", "-f", backup, url], check=True)
        restoring = [programs / "pg_restore", "--clean", "--single-transaction", "-d", url, backup]
        return lambda: subprocess.run(restoring, check=True)

    return take
