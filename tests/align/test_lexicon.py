import numpy as np
import pytest

from corpusscore.align.coverage import EVIDENCE, STRENGTH, score_words
from corpusscore.align.lexicon import AFTER, MAX_WORDS, fit_lexicon
from corpusscore.text.ragged import means
from corpusscore.text.words import split_words
from tests.support.sample import good_pairs

STRANGE = "quokka zebu narwhal", "xylofon yucca wombat"


@pytest.fixture(scope="module")
def fitted():
    sources, targets = good_pairs()
    sources, targets = [*sources, STRANGE[0]], [*targets, STRANGE[1]]
    return sources, targets, fit_lexicon(stems(sources), stems(targets))


def stems(texts):
    return split_words(texts).stems


def evidence(lexicon, sources, targets, counted, originals=None):
    words = stems(sources), stems(targets)
    originals = originals and tuple(map(stems, originals))
    scores = score_words(lexicon, *words, np.full(len(sources), counted), originals)
    return means(scores[1][EVIDENCE], words[1].starts)


def test_a_word_is_linked_most_to_its_translation(fitted):
    lexicon = fitted[2]
    (english,), german = split_words(["and"]).keys, split_words(["und die der nicht ."]).keys
    links = lexicon.all_links()
    counts = [
        links.counts[(links.sources == english) & (links.targets == key), AFTER].sum() for key in german
    ]
    assert counts[0] > 10 * max(counts[1:])


def test_translations_outscore_strangers(fitted):
    sources, targets, lexicon = fitted
    true = evidence(lexicon, sources[:500], targets[:500], True)
    crossed = evidence(lexicon, sources[:500], targets[1:501], True, (sources[:500], targets[:500]))
    assert (true > crossed).mean() > 0.99


def test_leave_one_out_unlinks_words_that_met_only_once(fitted):
    words = [stems([text]) for text in STRANGE]
    left_in, left_out = (score_words(fitted[2], *words, np.array([counted]))[1] for counted in (False, True))
    assert left_in[EVIDENCE].min() > 2
    assert left_out[EVIDENCE].max() < 0.01
    assert left_out[STRENGTH].max() == 0


def test_leaving_a_pair_out_is_like_never_having_seen_it(fitted):
    sources, targets, lexicon = fitted
    without = fit_lexicon(stems(sources[50:]), stems(targets[50:]))
    left_out, unseen = (
        evidence(lexicon, sources[:50], targets[:50], True),
        evidence(without, sources[:50], targets[:50], False),
    )
    assert abs((left_out - unseen).mean()) < 0.05


def test_empty_and_endless_sides_get_finite_scores():
    sources, targets = ["", "a b", "w " * (2 * MAX_WORDS)], ["x", "", "v " * (3 * MAX_WORDS)]
    lexicon = fit_lexicon(stems(sources), stems(targets))
    assert np.isfinite(evidence(lexicon, sources, targets, True)).all()
