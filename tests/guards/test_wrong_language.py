"""The check of each pair against its declared languages."""

from itertools import cycle, islice, product

import pytest

import corpusscore
from corpusscore.guards.letters import SideLetters
from corpusscore.guards.profile import Profile
from tests.support.sample import good_pairs

FRENCH = (
    ("Mon voisin", "La directrice", "Un jeune étudiant", "Notre médecin"),
    ("achète du pain frais", "ferme toutes les fenêtres", "cherche ses lunettes", "écrit une longue lettre"),
    ("chaque matin.", "avant de partir.", "pendant la nuit."),
)
RUSSIAN = (
    ("Мой сосед", "Наш учитель", "Молодой студент", "Этот врач"),
    ("покупает свежий хлеб", "закрывает все окна", "ищет свои очки", "пишет длинное письмо"),
    ("каждое утро.", "перед отъездом.", "поздно ночью."),
)
PAIRS = 600


def flagged(sources, targets, target_lang="de"):
    found = corpusscore.check(sources, targets, source_lang="en", target_lang=target_lang, progress=False)
    return set(found.lines("wrong_language"))


def with_every(step, phrases):
    """The sample with every so many targets in another language, and their lines."""
    sources, targets = (side[:PAIRS] for side in good_pairs())
    lines = range(1, PAIRS + 1, step)
    targets[::step] = islice(cycle(map(" ".join, product(*phrases))), len(lines))
    return sources, targets, set(lines)


@pytest.mark.parametrize("phrases", [FRENCH, RUSSIAN])
@pytest.mark.parametrize("step", [3, 100])
def test_a_few_or_a_third_in_another_language_are_found(step, phrases):
    sources, targets, wrong = with_every(step, phrases)
    found = flagged(sources, targets)
    assert found <= wrong and len(found) >= 0.95 * len(wrong)


def test_short_text_names_copies_and_swapped_sides_are_left_alone():
    sources, targets = (side[:PAIRS] for side in good_pairs())
    sources[0], targets[0] = targets[0], sources[0]
    targets[1:4] = "Merci beaucoup.", "Jean-Luc de la Fontaine, Saint-Étienne", sources[3]
    assert not flagged(sources, targets)


@pytest.mark.parametrize("declared", ["tn", "fi", None])
def test_it_abstains_where_it_does_not_know_or_find_the_language(declared):
    assert not flagged(*with_every(3, FRENCH)[:2], declared)


def test_a_model_keeps_what_was_learnt(tmp_path):
    _, targets, _ = with_every(100, FRENCH)
    profile = Profile(letters=(SideLetters(), SideLetters.learn(targets, "de")))
    profile.save(tmp_path)
    assert profile.letters[1].limit and Profile.load(tmp_path) == profile
