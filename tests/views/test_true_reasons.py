import pytest

import corpusscore
from corpusscore.guards.profile import Profile
from corpusscore.views.explanation import SWAPPED
from tests.support.sample import good_pairs, in_han, planted_reasons


def lines_with(run, reason):
    found = [line for line, planted in planted_reasons().items() if planted == reason]
    found = [line for line in found if reason in run.table.reasons[line - 1]]
    assert found
    return found


def test_a_swapped_pair_is_explained_as_swapped_and_its_words_are_matched(sample_run):
    run = corpusscore.load(sample_run)
    lines = lines_with(run, "swapped")
    for line in lines:
        said = repr(run.explain(line))
        assert SWAPPED in said and "nothing for" not in said
    assert run.words(lines).unmatched.mean() < 0.2


def test_a_side_in_another_language_is_not_said_to_lack_words(sample_run):
    run = corpusscore.load(sample_run)
    assert not any("nothing for" in repr(run.explain(line)) for line in lines_with(run, "wrong_language"))


def test_a_model_folder_holds_no_sentence(sample_model):
    stored = b"".join(path.read_bytes() for path in sample_model.rglob("*") if path.is_file()).lower()
    stored = stored.replace("▁".encode(), b" ")
    sentences = [text for side in good_pairs() for text in side[:300] if " " in text]
    assert not [text for text in sentences if text.lower().rstrip(".?!").encode() in stored]


@pytest.mark.parametrize("script", [str.title, in_han])
def test_a_profile_holds_no_word_that_its_corpus_translates(tmp_path, script):
    sources, targets = (side[:200] for side in good_pairs())
    sources = [*map(str.title, sources[:100]), *map(script, sources[100:])]
    profile = Profile.fit(sources, targets, (None, None))
    profile.save(tmp_path)
    stored = (tmp_path / "guards.json").read_text().lower().replace("translated_words", "")
    assert profile.translated_words and Profile.load(tmp_path) == profile
    assert not [
        word for text in sources for word in text.lower().split() if word[:-1][6:] and word[:-1] in stored
    ]
