"""The cache makes each record once, keeps what will be needed, and loses only time when its file fails."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from corpusscore.model import sentence_cache
from corpusscore.model.sentence_cache import caching_sentences, sentence_keys


def made_for(cache, texts, encoder="one", before=lambda: None):
    """The texts whose records had to be made."""
    made = []

    def make(rows):
        before()
        made.extend(texts[row] for row in rows)
        return [texts[row].encode() * 9000 for row in rows]

    assert cache.records(encoder, sentence_keys(texts), make) == [text.encode() * 9000 for text in texts]
    return "".join(made)


def test_the_last_pass_keeps_only_what_the_corpus_repeats(tmp_path):
    with caching_sentences(tmp_path / "kept", ["abc", "c"]) as cache:
        assert made_for(cache, "a") == "a"
    with caching_sentences(tmp_path / "kept", ["abc", "c"]) as cache:
        with cache.last_pass():
            assert [made_for(cache, "abc"), made_for(cache, "abc")] == ["bc", "b"]
        assert [made_for(cache, "abc"), made_for(cache, "abc", "other")] == ["ab", "abc"]


def test_a_thread_waits_for_what_another_is_making():
    begun, may_end = Event(), Event()
    with caching_sentences() as cache, ThreadPoolExecutor(1) as pool:
        first = pool.submit(made_for, cache, "ab", before=lambda: (begun.set(), may_end.wait()))
        begun.wait()
        assert (made_for(cache, "bc", before=may_end.set), first.result()) == ("c", "ab")


@pytest.mark.parametrize("damage", [lambda kept: kept.replace(b"aaaa", b"aaab"), lambda kept: kept[::-1]])
def test_a_damaged_record_is_made_again(tmp_path, damage):
    path = tmp_path / "kept"
    for _ in range(2):
        with caching_sentences(path) as cache:
            assert made_for(cache, "a") == "a"
        path.write_bytes(damage(path.read_bytes()))


def test_a_full_cache_keeps_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(sentence_cache, "MAX_BYTES", 2**16)
    with caching_sentences(tmp_path / "kept") as cache:
        assert [made_for(cache, texts) for texts in ("a", "abcdefgh", "ah")] == ["a", "bcdefgh", "h"]
    assert (tmp_path / "kept").stat().st_size <= 2**16
