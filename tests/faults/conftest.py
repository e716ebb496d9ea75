import pytest

from chaos.cluster import running_cluster


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    """Servers of its own, since these tests break them."""
    async with running_cluster(tmp_path_factory.mktemp("cluster"), workers=0) as cluster:
        yield cluster
