import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runtime.data import DataError, Dataset
from runtime.errors import ConfigError
from runtime.wire.token import load_token
from tests.support.data import DataCluster, take


class TouchedByUnpickling(list):
    def __init__(self, path):
        super().__init__([1])
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def token_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "perdure/token"


def test_the_token_is_made_once_and_kept_private(token_file):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: load_token(), range(8)))) == 1
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    token_file.chmod(0o644)
    with pytest.raises(ConfigError, match="chmod 600"):
        load_token()


def test_the_variable_comes_first_and_must_be_long(token_file, monkeypatch):
    monkeypatch.setenv("PERDURE_TOKEN", "0123456789abcdef\r\n")
    assert load_token() == "0123456789abcdef"
    assert not token_file.exists()
    monkeypatch.setenv("PERDURE_TOKEN", "short")
    with pytest.raises(ConfigError, match="shorter than 16"):
        load_token()


def test_a_pipeline_with_another_token_is_never_unpickled(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_TOKEN", "not the token of these workers")
    with (
        cluster.loader(Dataset.from_indexable(TouchedByUnpickling(tmp_path / "ran"))) as loader,
        pytest.raises(DataError, match=r"not signed.*PERDURE_TOKEN"),
    ):
        list(loader)
    assert not (tmp_path / "ran").exists()


def test_a_replayed_pipeline_is_checked_again_and_no_journal_holds_the_token(
    servers, sqlite_journal
):
    cluster = DataCluster(servers, sqlite_journal, workers=1)
    with cluster.loader(Dataset.range(10**9), prefetch_bytes=1) as loader:
        take(loader, 1)
        cluster.workers[0].start({"PERDURE_TOKEN": "the token has been changed"})
        assert cluster.worker_state().datasets
        with pytest.raises(DataError, match="not signed"):
            take(loader, 10**8)
    stored = b"".join(
        path.read_bytes() for path in Path(sqlite_journal).parent.glob("*.*") if path.is_file()
    )
    assert load_token().encode() not in stored
