import pytest
from py3langid.langid import LanguageIdentifier

from corpusscore.io.identifier import identifier
from tests.support.records import sound_pairs


def test_the_probabilities_are_those_of_the_library(monkeypatch):
    odd = ["", " ", "\0", "\ud800", "ha " * 400, "SHOUTED WORDS", "今天天气很好。", "Сегодня тепло.", "🙂"]
    texts = [*odd, *(side for pair in sound_pairs(20) for side in pair)]
    found = [dict(identifier().rank(text)) for text in texts]
    monkeypatch.setattr(type(identifier()), "_raw_score", getattr(LanguageIdentifier, "_raw_score", None))
    for text, chances in zip(texts, found, strict=True):
        assert chances == pytest.approx(dict(identifier().rank(text)), abs=1e-4)
