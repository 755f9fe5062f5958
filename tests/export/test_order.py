"""The order of `--best` and `--word-budget`, `--by`, and the limits on words."""

import pytest

import corpusscore
from corpusscore import CorpusScoreError
from tests.support.made_runs import Pair, make_run

SENTENCES = [
    ("the old boat drifted past our house in the night", "das alte Boot trieb nachts an unserem Haus vorbei"),
    ("nobody had told her that the shop was closed", "никто не сказал ей, что этот магазин уже давно закрыт"),
    ("we will plant more trees along the river next spring", "明年春天我们会在河边种更多的树"),
    ("he never reads the paper before he has eaten", "er liest die Zeitung nie, bevor er gegessen hat"),
]
TEMPLATE = (
    "your order {} has left our store and is on its way",
    "Ihre Bestellung {} hat unser Lager soeben verlassen",
)


def kept(run, **options):
    return run.kept(**options)["line"].tolist()


def loaded(tmp_path, pairs):
    return corpusscore.load(make_run(tmp_path, pairs).path)


def test_copies_codes_and_repeated_templates_follow_the_sentences_and_precede_the_flagged(tmp_path):
    idle = [("560px", "560px"), ("Microsoft Visual Studio Code",) * 2, ("12:30 - 14:00", "12.30 - 14.00")]
    orders = [tuple(side.format(number) for side in TEMPLATE) for number in (17, 4711, 23)]
    texts = [*idle, *orders, *SENTENCES]
    pairs = [Pair(*pair, score=0.01 * place) for place, pair in enumerate(texts)]
    run = loaded(tmp_path, [*pairs, Pair(SENTENCES[0][0], SENTENCES[3][1], 0.9, ("misaligned",))])
    assert kept(run, best=5) == [4, 7, 8, 9, 10]
    assert kept(run, best=10, max_score=1) == list(range(1, 11))
    assert kept(run, word_budget=22) == [4, 7]
    assert kept(run, keep_fraction=0.2) == [1, 2]


def test_a_short_translation_is_not_among_the_very_best_and_not_the_last(tmp_path):
    short = Pair("please close the door", "schließ bitte die Tür", 0.0)
    run = loaded(tmp_path, [short, *(Pair(*pair, 0.1 + n / 10) for n, pair in enumerate(SENTENCES))])
    assert kept(run, best=1) == [2]
    assert kept(run, best=3) == [1, 2, 3]


@pytest.fixture
def with_column(tmp_path):
    numbers = ["0.2", "", "0.9", "0.5"]
    pairs = [Pair(*pair, 0.1, meta={"kiwi": number}) for pair, number in zip(SENTENCES, numbers, strict=True)]
    bad = Pair(SENTENCES[0][0], SENTENCES[3][1], 0.9, ("misaligned",), meta={"kiwi": "0.99"})
    return loaded(tmp_path, [*pairs, bad])


def test_by_ranks_only_the_pairs_that_pass_and_those_without_a_number_last(with_column):
    assert [kept(with_column, by="kiwi", best=n) for n in (1, 2, 3)] == [[3], [3, 4], [1, 3, 4]]
    assert kept(with_column, by="-kiwi", best=2) == [1, 4]
    assert kept(with_column, by="kiwi", word_budget=1000) == [1, 2, 3, 4]
    assert kept(with_column, by="kiwi", keep_fraction=0.4) == [3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "kiwi"}, "Add --best"),
        ({"by": "comet", "best": 1}, "no column 'comet'. There are: kiwi"),
        ({"min_words": 5, "max_words": 4}, "no pair could stay"),
    ],
)
def test_options_that_cannot_work_are_refused(with_column, options, message):
    with pytest.raises(CorpusScoreError, match=message):
        with_column.kept(**options)


def test_limits_on_words_hold_for_both_sides_in_any_script_and_yield_to_a_decision(tmp_path):
    run = loaded(tmp_path, [Pair("yes", "ja, das stimmt"), Pair("a b c", "x " * 12), Pair(*SENTENCES[2])])
    assert kept(run, min_words=3) == [2, 3]
    assert kept(run, max_words=11) == [1, 3]
    assert run.export(dry_run=True, min_words=3, max_words=11).by_reason == {"word_limits": 2}
    assert kept(run, min_words=3, keep_lines=[1]) == [1, 2, 3]
