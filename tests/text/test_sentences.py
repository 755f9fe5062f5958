from itertools import pairwise

import pytest

from corpusscore.text.sentences import LIKELY, MAX_UNCUT, cuts_of, sentence_starts


@pytest.mark.parametrize(
    "sentences",
    [
        ['Dr. Lee said: "Go home." ', "We went (slowly). ", '"Why?"'],
        ["Sie kam am 12. Mai an. ", "Es regnete."],
        ["« Il pleut. » ", "Nous restons."],
        ["他来了。", "我们走吧！", "好。"],
        ["वह आया। ", "हम चले।"],
        ["እሱ መጣ። ", "እኛ ሄድን።"],
        ["هغه راغی؟ ", "موږ لاړو."],
    ],
)
def test_sentences_end_after_their_closing_marks_in_any_script(sentences):
    text = "".join(sentences)
    assert sentence_starts(text) == [text.index(each) for each in sentences[1:]]


def test_a_stray_quotation_mark_hides_no_sentence():
    assert len(sentence_starts('It is 5" wide. ' + "We like it. " * 50 + 'It is 7" long.')) == 51


def test_thai_may_be_cut_at_each_space():
    assert cuts_of("เขามาแล้ว Bob ไปบ้าน")[1:-1] == [(10, LIKELY), (14, LIKELY)]


@pytest.mark.parametrize("text", ["word " * 1000, "字" * 5000])
def test_text_without_stops_is_cut_all_the_same(text):
    offsets = [offset for offset, _ in cuts_of(text)]
    assert offsets[-1] == len(text)
    assert max(end - first for first, end in pairwise(offsets)) <= MAX_UNCUT
