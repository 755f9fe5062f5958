import errno
import os

import pytest

from corpusscore.atomic import updating
from corpusscore.errors import UsageError
from corpusscore.store.ownership import locked_folder


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP])
@pytest.mark.parametrize("block", [locked_folder, updating])
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch, block, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", fail)
    with pytest.raises(UsageError, match="cannot lock files"), block(tmp_path / "run"):
        pass
