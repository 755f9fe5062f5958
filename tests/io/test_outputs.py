from pathlib import Path

import pytest

from corpusscore.errors import UsageError
from corpusscore.io.outputs import check_writable


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("input", "old"):
        Path(name).write_text("text")
        Path(f"{name}-link").hardlink_to(name)


@pytest.mark.parametrize(
    ("names", "overwrite", "said"),
    [
        ("input", True, "input is the input"),
        ("new input-link", True, "input-link is the input"),
        ("new other folder/../new", True, "new is named twice"),
        ("old old-link", True, "old is named twice"),
        ("new old", False, "old exists. Add --overwrite"),
    ],
)
def test_paths_that_may_not_be_written(names, overwrite, said):
    with pytest.raises(UsageError, match=said):
        check_writable([Path(name) for name in names.split()], [Path("input")], overwrite=overwrite)


@pytest.mark.parametrize(("names", "overwrite"), [("new other", False), ("-", False), ("old", True)])
def test_paths_that_may_be_written_are_left_untouched(names, overwrite):
    check_writable([Path(name) for name in names.split()], [Path("input")], overwrite=overwrite)
    assert not Path("new").exists()
    assert Path("old").read_text() == "text"
