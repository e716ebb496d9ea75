import pytest


@pytest.fixture
def database():
    """The model runs on PostgreSQL, so the rest use SQLite unless they are marked `on_both_databases`."""
    return "sqlite"
