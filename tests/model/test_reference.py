import json
import shutil
from pathlib import Path

import pytest

from corpusscore.errors import ModelError
from corpusscore.model.reference import (
    DESCRIPTION_FILE,
    FORMAT_VERSION,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    load_reference,
)

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1" / "model"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "model")


@pytest.mark.parametrize("name", [DESCRIPTION_FILE, VOCABULARY_FILE, WEIGHTS_FILE])
@pytest.mark.parametrize("kept_bytes", [None, 0, 100])
def test_a_damaged_folder_gets_a_message(folder, name, kept_bytes):
    (folder / name).unlink()
    if kept_bytes is not None:
        (folder / name).write_bytes((FORMAT_1 / name).read_bytes()[:kept_bytes])
    with pytest.raises(ModelError, match="damaged or incomplete"):
        load_reference(folder)


def set_version(folder, version):
    description = json.loads((folder / DESCRIPTION_FILE).read_text())
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description | {"format_version": version}))


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / DESCRIPTION_FILE).write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ModelError, match=f"has format {FORMAT_VERSION + 1}.*upgrade"):
        load_reference(folder)


@pytest.mark.parametrize("version", [0, "1", None, [1]])
def test_a_format_that_never_existed_is_damage(folder, version):
    set_version(folder, version)
    with pytest.raises(ModelError, match="damaged or incomplete"):
        load_reference(folder)
