from random import Random

import pytest

from corpusscore.io.records import detection
from tests.support.records import TEMPLATES, chat, chat_lines, directions, json_lines, prompted, sound_pairs
from tests.support.sample import in_han

PAIRS = sound_pairs()
TURNED = [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize(
    "templates",
    [
        TEMPLATES,
        ("Translate {s} into {b}.", "What is {s} in {b}?", "{s} =>", "<text>{s}</text>", "{s}"),
        ("Translate this to {b}. {s}", "{s} Translate that to {b}.", "{s} (in {b}, please)", "<2de> {s}"),
        ('Translate: "{s}"', "Translate: {s}", "请把下面的句子翻译成德语：{s}", "把“{s}”译成德语。"),
        ("### Instruction:\nTranslate.\n\n### Input:\n{s}\n\n### Response:\n", "[INST] {s} [/INST]"),
    ],
)
def test_the_sentence_is_found_before_within_and_after_the_wording(desk, templates):
    found = desk.read("a.jsonl", chat_lines(prompted(PAIRS, templates)))
    assert found.pairs == PAIRS and not found.faults
    assert len(found.corpus.findings[0].templates) == len(templates)


def test_the_templates_are_printed_with_their_records(desk, capsys):
    desk.read("a.jsonl", chat_lines(prompted(PAIRS)))
    printed = capsys.readouterr().err
    assert (
        "60  English: {source}\\nGerman:\n" in printed
        and '60  How do you say "{source}" in German?' in printed
    )


def test_apostrophes_in_the_replies_leave_no_closing_quote_on_the_sentence(desk):
    elided = [(source, target.replace(" ", " l'État d'Ève ", 1)) for source, target in PAIRS[:100]]
    pairs = elided + PAIRS[100:]
    exchanges = prompted(pairs, ['How do you say "{s}" over there?'])
    assert desk.read("a.jsonl", chat_lines(exchanges)).pairs == pairs


def test_examples_and_context_are_not_the_sentence(desk):
    shot = "Translate.\nEnglish: {0}\nGerman: {1}\nEnglish: {2}\nGerman:"
    context = "Sentence: {2}\nContext: {0}\nNow translate the sentence."
    others = Random(0).sample(PAIRS, len(PAIRS))
    exchanges = [
        ((shot, context)[at % 2].format(*others[at], pair[0]), pair[1]) for at, pair in enumerate(PAIRS)
    ]
    assert desk.read("a.jsonl", chat_lines(exchanges)).pairs == PAIRS


@pytest.mark.parametrize(
    "openings", [("Error: ", "Fehler: "), ("She said: ", "Sie sagte, "), ('"', "„"), ("Mr. ", "Herr ")]
)
@pytest.mark.parametrize("template", ["{s}", "Translate: {s}"])
def test_an_opening_that_the_replies_translate_is_part_of_the_sentence(desk, openings, template):
    pairs = [(openings[0] + source, openings[1] + target) for source, target in PAIRS[:40]] + PAIRS[40:100]
    assert desk.read("a.jsonl", chat_lines(prompted(pairs, [template]))).pairs == pairs


def test_a_sentence_that_comes_under_every_template_is_no_wording(desk):
    exchanges = [each for template in TEMPLATES for each in prompted(PAIRS[:12], [template])]
    assert desk.read("a.jsonl", chat_lines(exchanges)).pairs == PAIRS[:12] * len(TEMPLATES)


def test_wording_that_the_sample_lacks(desk, monkeypatch):
    monkeypatch.setattr(detection, "SAMPLE_RECORDS", 20)
    rare = ["Bitte auf die andere Seite bringen: {s}"] * 3 + ["Kindly translate this one for me.\n{s}"]
    exchanges = prompted(PAIRS[:-4], TEMPLATES[:1]) + prompted(PAIRS[-4:], rare)
    found = desk.read("a.jsonl", chat_lines(exchanges))
    assert found.pairs == PAIRS and not found.faults


def test_another_task_is_not_read_as_a_translation(desk):
    other = [(f"Summarise this: {source}", PAIRS[-at][0]) for at, (source, _) in enumerate(PAIRS[:30], 1)]
    found = desk.read("a.jsonl", chat_lines(other + prompted(PAIRS)))
    assert list(found.faults) == list(range(1, 31)) and found.languages == ("en", "de")


@pytest.mark.parametrize(
    "wrapper",
    [
        *(" {}", "<de>{}</de>", "German: {}", "Here is the translation: {}"),
        "<draft>{1}</draft><de>{0}</de>",
        "A first try is {1}\nFinal version: {0}",
    ],
)
def test_a_format_that_all_replies_have_is_no_part_of_the_target(desk, wrapper):
    exchanges = [
        (prompt, wrapper.format(reply, PAIRS[-at][1]))
        for at, (prompt, reply) in enumerate(prompted(PAIRS[:50]))
    ]
    assert desk.read("a.jsonl", chat_lines(exchanges)).pairs == PAIRS[:50]


REASONING = (
    "<think>\nLet me see: {1}\n</think>\n\n{0}",
    "<think>{1}</think><translate>{0}</translate>",
    "So it is {1}\n</think>\n{0}",
    "<reasoning>{1}</reasoning>\n<answer>\n{0}\n</answer>\n",
    "[THINK]{1}[/THINK]{0}",
    "It says {1}\n<translation>{0}</translation>",
    "{0}",
)


@pytest.mark.parametrize("forms", [*([form] for form in REASONING[:-1]), REASONING])
@pytest.mark.parametrize("pairs", [PAIRS[:60], [(in_han(de), en) for en, de in PAIRS[:60]]])
def test_the_answer_is_judged_without_the_reasoning(desk, forms, pairs):
    replies = [forms[at % len(forms)].format(pair[1], PAIRS[-at][0]) for at, pair in enumerate(pairs)]
    bare = [{"prompt": pair[0], "completion": reply} for pair, reply in zip(pairs, replies, strict=True)]
    asked = "Think in <think></think>, and translate in <translate></translate>.\n"
    for records in (bare, [chat(asked + each["prompt"], each["completion"]) for each in bare]):
        found = desk.read("a.jsonl", json_lines(records))
        assert found.pairs == pairs and not found.faults


def test_a_preamble_that_few_replies_have_stays(desk):
    pairs = [(source, f"Here is the translation: {target}") for source, target in PAIRS[:15]] + PAIRS[15:50]
    assert desk.read("a.jsonl", chat_lines(prompted(pairs))).pairs == pairs


@pytest.mark.parametrize(
    "template", [*TEMPLATES, "Into {b} from {a}: {s}", "This is {a}. Translate: {s}", "{s}"]
)
def test_both_directions_in_one_file(desk, template):
    exchanges = prompted(PAIRS[:60], [template]) + prompted(TURNED[60:100], [template], "German", "English")
    found = desk.read("a.jsonl", chat_lines(exchanges))
    assert found.pairs == PAIRS[:60] + TURNED[60:100]
    assert directions(found) == [("en", "de")] * 60 + [("de", "en")] * 40


@pytest.mark.parametrize("template", [*TEMPLATES[:4], "Translate into {b}: {s}"])
def test_a_few_pairs_against_their_wording_are_noise_and_no_direction(desk, template):
    found = desk.read("a.jsonl", chat_lines(prompted(PAIRS[:280] + TURNED[280:], [template])))
    assert found.languages == ("en", "de")


@pytest.mark.parametrize("few", [5, 45])
@pytest.mark.parametrize(
    "template", ["Translate: {s}", "{s}", "请翻译：{s}", "Translate between {a} and {b}: {s}", TEMPLATES[4]]
)
def test_a_small_direction_is_its_own_where_the_wording_leaves_that_open(desk, template, few):
    exchanges = prompted(PAIRS[few:] + TURNED[:few], [template])
    expected = [("en", "de")] * (len(PAIRS) - few) + [("de", "en")] * few
    assert directions(desk.read("a.jsonl", chat_lines(exchanges))) == expected


def test_a_small_direction_with_an_instruction_of_its_own(desk):
    asks = "Translate from English to German.", "Give the English for this German."
    records = [chat(*pair, system=asks[at >= 280]) for at, pair in enumerate(PAIRS[:280] + TURNED[280:])]
    assert directions(desk.read("a.jsonl", json_lines(records))) == [("en", "de")] * 280 + [("de", "en")] * 20


def test_a_system_prompt_names_the_languages(desk):
    names = {"Zulu": "zu", "Brazilian Portuguese": "pt-BR", "Chinese (Traditional)": "zh-Hant"}
    records = [
        chat(source, "…", system=f"Translate English to {name}.") for name in names for source, _ in PAIRS[:9]
    ]
    assert set(directions(desk.read("a.jsonl", json_lines(records)))) == {
        ("en", tag) for tag in names.values()
    }


def test_a_guessed_language_is_said_to_be_one_and_yields_to_the_options(desk, capsys):
    content = chat_lines(prompted(PAIRS, ["Translate into {b}: {s}"]))
    assert desk.read("a.jsonl", content).languages == ("en", "de")
    assert "en guessed from the text" in capsys.readouterr().err
    assert desk.read("a.jsonl", content, source_lang="sco").languages == ("sco", "de")


@pytest.mark.parametrize("templates", [TEMPLATES, ["Translate {s} into {b}"], ["translate {a} to {b} {s}"]])
def test_sentences_that_all_begin_alike_keep_their_beginning(desk, templates):
    pairs = [(f"This is sentence number {at}.", f"Das ist Satz Nummer {at}.") for at in range(40)]
    assert desk.read("a.jsonl", chat_lines(prompted(pairs, templates))).pairs == pairs


def test_a_chat_without_translations_has_no_pairs(desk):
    asked = [(f"{source} Is that so?", PAIRS[-at][0]) for at, (source, _) in enumerate(PAIRS[:40], 1)]
    found = desk.read("a.jsonl", chat_lines(asked))
    assert len(found.faults) == 40 and list(found.findings) == ["no_sentence"]


def test_a_system_prompt_does_not_pass_a_rare_wording_off_as_a_sentence(desk):
    exchanges = prompted(PAIRS[:10]) + prompted(PAIRS[10:11], ["Do it for {s} as well"])
    found = desk.read("a.jsonl", json_lines(chat(*each, system="You translate.") for each in exchanges))
    assert found.pairs[:10] == PAIRS[:10] and found.faults == {11: "unjudged"}
