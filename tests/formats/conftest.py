import pytest

from tests.system import unique


@pytest.fixture
def empty_database(request, database, tmp_path):
    """Makes one, and gives its URL."""
    if database == "sqlite":
        return lambda: f"sqlite:///{tmp_path}/{unique('turnkeep')}.db"
    return request.getfixturevalue("postgres").create_database
