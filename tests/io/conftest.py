import pytest

from corpusscore.io import files
from tests.support.reading import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(params=[7, 64, 1 << 20])
def any_block_size(request, monkeypatch):
    """Cut every file into blocks of this size, so that lines and characters straddle them."""
    whole = files._regrouped

    def recut(pieces):
        data = b"".join(whole(pieces))
        return (data[at : at + request.param] for at in range(0, len(data), request.param))

    monkeypatch.setattr(files, "_regrouped", recut)
    monkeypatch.setattr("corpusscore.io.files.InputFile.head", lambda file: b"".join(file.blocks()))
