import pytest

from corpusscore.io import files
from tests.support.reading import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(params=[8, 68, 1 << 20])
def any_block_size(request, monkeypatch):
    """Cut every file into blocks of this size, so that lines and characters straddle them."""
    monkeypatch.setattr(files, "BLOCK_BYTES", request.param)
    monkeypatch.setattr("corpusscore.io.files.InputFile.head", lambda file: b"".join(file.blocks()))
