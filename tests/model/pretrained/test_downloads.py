"""A download that fails is given its own cause."""

import errno
from types import SimpleNamespace

import pytest
from huggingface_hub import errors

from corpusscore.errors import ModelError
from corpusscore.model.loading import load_translator
from tests.support.auto_checkpoints import auto_checkpoint


def answered(kind, status):
    return kind(
        f"{status} Client Error", response=SimpleNamespace(status_code=status, headers={}, request=None)
    )


def behind_the_cache(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("has_config", [True, False])
@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (answered(errors.GatedRepoError, 403), "Accept a gated model's terms"),
        (answered(errors.GatedRepoError, 401), "Accept a gated model's terms"),
        (behind_the_cache(answered(errors.HfHubHTTPError, 403)), "Access is refused"),
        (answered(errors.RepositoryNotFoundError, 401), "Check the name. A private"),
        (OSError(errno.ENOSPC, "No space left on device"), "Make room in the cache"),
        (behind_the_cache(ConnectionError("unreachable")), "unreachable.*the network"),
    ],
)
def test_the_remedy_fits_the_cause(tmp_path_factory, tmp_path, monkeypatch, has_config, error, remedy):
    config = tmp_path / "config.json"
    config.write_bytes((auto_checkpoint(tmp_path_factory, "chat") / config.name).read_bytes())

    def download(name, file, **_):
        if has_config and file == config.name:
            return config
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    with pytest.raises(ModelError, match=remedy):
        load_translator("someone/model")
