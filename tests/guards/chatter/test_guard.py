import pickle
from string import ascii_letters

import pytest

import corpusscore
from corpusscore.guards.chatter.fragments import Lengths
from corpusscore.guards.chatter.guard import SideChatter
from corpusscore.guards.pairs import guard_and_scan, quote_fault
from corpusscore.guards.profile import PROFILE_FILE, Profile
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import Fault
from corpusscore.upgrade import upgrade
from tests.support.records import sound_pairs
from tests.support.sample import in_han

PAIRS = sound_pairs(600)
_GEORGIAN = {ord(letter): 0x10D0 + at % 26 for at, letter in enumerate(ascii_letters)}
# Targets in a language for which the guard has no phrases.
UNLISTED = [(source, target.translate(_GEORGIAN)) for source, target in PAIRS]
SOURCE, TARGET = "The museum opens again in the spring.", "Das Museum öffnet im Frühling wieder."


def is_chatter(source, target, profile=None):
    chunk = Chunk(1, [source], [target])
    guarded = guard_and_scan(chunk)
    (profile or Profile()).add_faults(guarded, (None, None))
    return bool(guarded.faults[0] & Fault.CHATTER.value)


def chatter_rows(pairs):
    result = corpusscore.check(*map(list, zip(*pairs, strict=True)), workers=1, progress=False)
    return [line - 1 for line in result.lines("chatter")]


def profile_of(pairs):
    return Profile.fit(*map(list, zip(*pairs, strict=True)), (None, None))


def planted(pairs, wordings, every=20):
    """The pairs with the wordings in turn around some of their targets, and the rows of those."""
    pairs, rows = list(pairs), list(range(0, len(pairs), every))
    for number, row in enumerate(rows):
        pairs[row] = pairs[row][0], wordings[number % len(wordings)].format(pairs[row][1])
    return pairs, rows


@pytest.mark.parametrize(
    ("wording", "quoted"),
    [
        ("Sure! Here is the translation: {}", "Sure! Here is the translation:"),
        ("Übersetzung: {}", "Übersetzung:"),
        ("Voici le texte :\n\n{}", "Voici le texte :"),
        ("{}\n\nNote: I kept the tense.", "Note: I kept the tense."),
        ("{} (Anmerkung: frei wiedergegeben)", "(Anmerkung: frei wiedergegeben)"),
        ("{}希望这对你有帮助！", "希望这对你有帮助！"),
        ("Sorry, I cannot translate that.", "Sorry, I cannot translate that."),
    ],
)
def test_one_pair_shows_its_chatter_on_either_side(wording, quoted):
    reply = wording.format(TARGET)
    assert is_chatter(SOURCE, reply) and is_chatter(reply, SOURCE)
    assert quote_fault(Fault.CHATTER, SOURCE, reply) == quoted


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Sure! Here is the translation: good morning.", "Klar! Hier ist die Übersetzung: guten Morgen."),
        ('He said, "The museum opens again."', "Er sagte: „Das Museum öffnet wieder.“"),
        (
            "I'm sorry, I can't translate this text.",
            "Es tut mir leid, ich kann diesen Text nicht übersetzen.",
        ),
        ("Note: the file is large.", "Hinweis: Die Datei ist groß."),
        ("Of course, you can come.", "Natürlich! Du kannst kommen."),
        (
            "The museum opens again in the spring of next year.",
            "Das Museum öffnet im Frühling des\nnächsten Jahres wieder.",
        ),
        (SOURCE, f"{TARGET} Der Zug nach Hamburg hat heute eine Stunde Verspätung."),
        ("", "Sure! Here is the translation:"),
    ],
)
def test_what_both_sides_say_and_a_side_that_only_runs_on_are_no_chatter(source, target):
    assert not is_chatter(source, target)


@pytest.mark.parametrize(
    "wordings",
    [
        ("Zub kovar mit dela sun. {}", "{} Orla miken tu vasdo?", "Nek tamira dolu sef anko.", "Vai! {}"),
        ("Zub kovar mit dela sun ost {}",),
    ],
)
def test_stock_wording_is_found_in_a_language_that_no_list_knows(wordings):
    assert not any(is_chatter(SOURCE, wording.format(TARGET)) for wording in wordings[:1])
    pairs, rows = planted(UNLISTED, wordings)
    assert chatter_rows(pairs) == rows


def test_stock_wording_without_spaces():
    pairs, rows = planted(
        [(source, in_han(target)) for source, target in PAIRS], ["以下是译文：{}", "{}子丑寅卯辰巳午未。"]
    )
    assert chatter_rows(pairs) == rows


def test_where_a_model_shows_its_hand_a_remark_needs_no_phrase():
    unique = [f"Zubkovar {a}{b} mit dela:\n\n{{}}" for a in "bdf" for b in "aeiou"]
    assert chatter_rows(planted(PAIRS, unique, every=40)[0]) == []
    pairs, rows = planted(PAIRS, [each for own in unique for each in (own, "Sure! Your translation: {}")])
    assert set(found := chatter_rows(pairs)) <= set(rows) and len(found) >= 0.9 * len(rows)


def test_a_preamble_on_many_replies_does_not_become_the_norm():
    pairs, rows = planted(PAIRS[:200], ["Gerne, bitte sehr: {}"], every=3)
    assert chatter_rows(pairs) == rows


def test_an_opening_that_the_other_side_translates_is_no_stock_wording():
    spoken = [
        (f"The chair added that {source}", f"Der Vorsitzende fügte hinzu: {target}")
        for source, target in PAIRS[:40]
    ]
    assert chatter_rows(spoken + PAIRS[40:]) == []


def test_a_stored_profile_keeps_what_it_learnt(tmp_path):
    wording = "Zub kovar mit dela sun. {}"
    pairs, _ = planted(PAIRS, [wording, "Here is the translation: {}"])
    profile = profile_of(pairs)
    profile.save(tmp_path)
    loaded = Profile.load(tmp_path)
    assert loaded.chatter == profile.chatter and is_chatter(SOURCE, wording.format(TARGET), loaded)


def test_the_profile_of_a_clean_corpus_learns_the_chatter_of_the_one_that_it_meets():
    wording = "Gerne, bitte sehr. {}"
    clean, (pairs, _) = profile_of(PAIRS), planted(PAIRS, [wording])
    met = pickle.loads(pickle.dumps(clean.meeting(*map(list, zip(*pairs, strict=True)))))
    assert is_chatter(SOURCE, "Gerne, bitte sehr. " + TARGET, met) and met.letters == clean.letters
    assert not clean.chatter[1].stock and met.chatter[1].stock


def test_a_stored_profile_holds_no_wording_of_the_corpus(tmp_path):
    wordings = ("Here is the translation for Ida Okafor: {}", "Sorry, I cannot translate Ida Okafor.")
    pairs = [
        (f"Translate for Ida Okafor: {source}", target) for source, target in planted(PAIRS, wordings)[0]
    ]
    profile = profile_of(pairs)
    profile.save(tmp_path)
    assert profile.chatter[1].stock and "okafor" not in (tmp_path / PROFILE_FILE).read_text().lower()


def test_a_stored_profile_of_format_2_forgets_its_wordings():
    stock = {"openings": [], "closings": [], "wholes": ["Ladies and gentlemen,"], "words": []}
    side = {"lengths": {"ratio": 0.1, "spread": 1.2}, "stock": stock, "counterparts": {}}
    old = {"chatter": [side], "translated_words": [], "alphabets": [], "languages": []}
    (stored,) = upgrade(PROFILE_FILE, old, 2)["chatter"]
    assert SideChatter.from_json(stored) == SideChatter(Lengths(0.1, 1.2))


@pytest.mark.parametrize("script", [str, in_han])
@pytest.mark.parametrize(
    ("repeated", "translation"),
    [
        ("Ladies and gentlemen,", "Meine Damen und Herren,"),
        ("Translation by Ida Okafor.", "Übersetzt von Ida Okafor."),
        ("Sehr geehrte Kundinnen und Kunden!", "Dear customers!"),
    ],
)
def test_a_sentence_that_a_crawl_repeats_beside_wrong_partners_is_no_refusal(repeated, translation, script):
    partners = [translation, translation, *(source for source, _ in PAIRS[300:312])]
    pairs = [*PAIRS[:300], *((partner, repeated) for partner in partners)]
    assert chatter_rows([(script(source), target) for source, target in pairs]) == []


@pytest.mark.parametrize(
    "wording", ["In German: {}", "Auf Deutsch heißt das: {}", "{} Avísame si falta algo."]
)
def test_a_weak_phrase_is_a_sign_in_a_wording_that_recurs(wording):
    pairs, rows = planted(PAIRS, [wording])
    assert chatter_rows(pairs) == rows and not is_chatter(*pairs[0])


@pytest.mark.parametrize("wording", ["{} Alle Rechte vorbehalten.", "Startseite: {}", "{} (Beifall im Saal)"])
def test_boilerplate_on_one_side_is_not_a_models(wording):
    assert chatter_rows(planted(PAIRS, [wording])[0]) == []


@pytest.mark.parametrize(
    "templates",
    [
        ["translate English to German: {}"],
        ["{}\n\nÜbersetze das bitte."],
        ["请翻译成德语：{}"],
        ["translate English to German: {}", "Please translate this: {}", "{} (in German translation)"],
    ],
)
def test_wording_that_most_sources_share_is_a_template_and_hides_no_chatter(templates):
    pairs, rows = planted(PAIRS, ["Sure! Here is the translation: {}"])
    prompts = [templates[at % len(templates)].format(source) for at, (source, _) in enumerate(pairs)]
    guard = SideChatter.learn(prompts, replies := [target for _, target in pairs], is_source=True)
    assert not guard.chatter(prompts, replies)
    plain = [source for source, _ in pairs]
    assert list(SideChatter.learn(replies, plain, is_source=False).chatter(replies, plain)) == rows
