import pytest

from tests.support.torchrun import launcher

pytest.importorskip("torch")


@pytest.fixture
def launch(tmp_path, confined):
    with launcher(tmp_path) as make:
        yield make
