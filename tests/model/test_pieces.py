import pytest
import sentencepiece

from corpusscore.model import pieces
from corpusscore.model.tokenizer import learn_vocabulary

TEXTS = [
    "The night train, the train.",
    "",
    "  two  spaces\xa0and\ttabs ",
    "夜行列車" * 20,
    "ﬁne \u200b É",
]


@pytest.mark.parametrize("known_ids", [0, 3, 1000])
def test_words_give_the_ids_of_whole_texts_whatever_is_remembered(monkeypatch, known_ids):
    monkeypatch.setattr(pieces, "KNOWN_IDS", known_ids)
    processor = sentencepiece.SentencePieceProcessor(model_proto=learn_vocabulary(TEXTS * 5, 330))
    encode = pieces.WordEncoder(processor)
    for texts in (TEXTS, TEXTS[::-1], []):
        ids = encode(texts)
        assert [ids.row(row).tolist() for row in range(len(texts))] == list(map(processor.encode, texts))
