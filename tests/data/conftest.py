import pytest

from tests.support.data import DataCluster
from tests.support.servers import server_maker


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """A dispatcher and two data workers, shared by the tests that do them no harm."""
    folder = tmp_path_factory.mktemp("cluster")
    with server_maker(folder) as make:
        yield DataCluster(make, str(folder / "journal.db"))
