import io
import shutil
import sys
from itertools import product

import pytest

import corpusscore
from corpusscore.checksums import CHECKSUMS_FILE
from corpusscore.errors import ModelError
from corpusscore.guards.profile import PROFILE_FILE, Profile
from tests.support.runs import ON_THE_CPU, command

SOUND = {
    "hr": ["Kuća je već prodana.", "Noć je bila duga.", "Čovjek čeka vlak.", "Učenik će doći sutra."],
    "pl": ["Był mały dom.", "Oni są tutaj.", "Idę z tobą do szkoły.", "Może pójdą później."],
    "tr": ["Kapı açık değil.", "Işık yanıyor.", "İyi akşamlar dağ.", "Yarın başlıyoruz."],
    "ru": ["Да, он дома.", "Нет, она одна.", "Дом далеко.", "Это да, надо идти."],
    "fr": ["Il est très tôt.", "Mon père a une idée.", "Après la fête.", "Sa mère est là."],
}
TITLES = [
    (f"{verb} {which} {things}", f"{welche} {dinge} {tun}")
    for (verb, tun), (which, welche), (things, dinge) in product(
        [("Close", "schließen"), ("Print", "drucken"), ("Save", "sichern")],
        [("All", "Alle"), ("Open", "Offene"), ("Other", "Andere")],
        [("Tabs", "Reiter"), ("Windows", "Fenster")],
    )
]


def corpus(language):
    return [(f"Sentence {n}.", f"{text} ({n})") for n, text in enumerate(SOUND[language] * 12)]


def checked(pairs, **options):
    return corpusscore.check(*map(list, zip(*pairs, strict=True)), progress=False, **options)


@pytest.mark.parametrize(
    ("language", "text", "written_in", "read_as"),
    [
        ("hr", "Laku noć.", "cp1250", "cp1252"),
        ("hr", "Čovjek spava.", "cp1250", "cp1252"),
        ("pl", "On był tam.", "cp1250", "cp1252"),
        ("pl", "Tu są koty.", "iso8859-2", "cp1252"),
        ("tr", "Yarın gel.", "cp1254", "cp1252"),
        ("ru", "Он дома.", "cp1251", "cp1252"),
        ("ru", "Да.", "utf-8", "koi8-r"),
        ("fr", "Le frère dort.", "cp1252", "cp1250"),
        ("fr", "Le père dort à la fête.", "utf-8", "mac-roman"),
        ("fr", "Une idée.", "utf-8", "cp850"),
    ],
)
def test_letters_that_a_code_page_explains(language, text, written_in, read_as):
    misread = text.encode(written_in).decode(read_as)
    pairs = [("Good night.", misread), ("Sleep well.", text), *corpus(language)]
    assert checked(pairs).lines("garbled") == [1]


@pytest.mark.parametrize(
    ("language", "source", "target"),
    [
        ("hr", "She is here.", "Michèle je tu."),
        ("hr", "A crème, please.", "Jedan crème, molim."),
        ("pl", "Five cubic metres.", "To 5 m³ wody za £9."),
        ("ru", "Go to the bar.", "Иди в Café Noir."),
        ("fr", "Wait… 12 km.", "Attends… 12\xa0km, dit Luboš."),
        ("fr", "He sings.", "Čapek chante."),
    ],
)
def test_foreign_names_and_signs_are_sound(language, source, target):
    assert checked([(source, target), *corpus(language)]).lines("garbled") == []


def test_without_a_corpus_to_go_by_it_abstains():
    assert (
        checked([("Good night.", "Laku noæ."), ("Close All Open Tabs", "Close All Open Tabs")]).counts == {}
    )


def test_a_copied_title_counts_where_titles_are_translated():
    copies = [(text, text) for text in ("Close All Open Tabs Now", "Corvo Studio Pro Cloud Edition")]
    assert checked(copies + TITLES).lines("untranslated") == [1]
    kept = [(source, source) for source, _ in TITLES]
    in_sentences = [(f"{source.lower()} now, please", f"bitte {target}") for source, target in TITLES]
    assert checked(copies + kept + in_sentences).lines("untranslated") == []


@pytest.mark.parametrize(
    ("language", "damage"),
    [
        ("hr", lambda text: text.encode("cp1250").decode("cp1252")),
        ("tr", lambda text: text.encode("cp1254").decode("cp1252")),
        ("fr", lambda text: text.encode().decode("latin-1")),
        ("fr", lambda text: f"{text} നന ് ദി"),
    ],
)
def test_a_side_that_is_broken_throughout_is_a_finding(language, damage):
    def findings(pairs):
        return [each.side for each in checked(pairs, target_lang=language).findings if each.kind == "garbled"]

    assert findings(corpus(language)) == []
    assert findings([(source, damage(target)) for source, target in corpus(language)]) == ["target"]


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_config):
    folder = tmp_path_factory.mktemp("profile") / "model"
    sides = map(list, zip(*corpus("hr"), *TITLES, strict=True))
    corpusscore.train(*sides, out=folder, config=tiny_config, device="cpu", progress=False)
    return folder


def test_a_model_brings_its_profile_and_is_refused_without_it(model, tmp_path, monkeypatch, capsysbinary):
    def passed(folder):
        lines = "Good night.\tLaku noæ.\nClose All Open Tabs\tClose All Open Tabs\nNight.\tNoć.\n"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        assert command("filter", "--model", folder, *ON_THE_CPU) == 0
        return capsysbinary.readouterr().out.count(b"\n")

    assert passed(model) == 1
    run = corpusscore.score(["Good night."], ["Laku noæ."], model=model, device="cpu", progress=False)
    assert list(run.table.reasons[0]) == ["garbled"]
    older = shutil.copytree(model, tmp_path / "older", ignore=lambda *_: [PROFILE_FILE, CHECKSUMS_FILE])
    with pytest.raises(ModelError, match=PROFILE_FILE):
        Profile.load(older)


def test_a_run_stores_the_profile_that_it_went_by(tmp_path, tiny_config):
    def scored(pairs, **options):
        sides = map(list, zip(*pairs, strict=True))
        return corpusscore.score(*sides, config=tiny_config, device="cpu", progress=False, **options)

    misread, trusted = [("Good night.", "Laku noæ.")], tuple(map(list, zip(*corpus("hr"), strict=True)))
    run = scored(misread, trusted=trusted, out=tmp_path / "run")
    assert "garbled" in run.table.reasons[0]
    assert "garbled" in scored(misread, model=run.path / "model").table.reasons[0]


def test_a_format_1_model_ignores_what_the_scored_corpus_has(request):
    stored = request.config.rootpath / "tests/formats/1/model"
    sides = map(list, zip(("Close All Open Tabs", "Close All Open Tabs"), *TITLES, strict=True))
    run = corpusscore.score(*sides, model=stored, device="cpu", progress=False)
    assert not run.table.flagged[0]


@pytest.mark.parametrize("content", [b"", b"\0" * 20, b"[]", b'{"letters": []}'])
def test_a_damaged_profile_is_named(tmp_path, content):
    (tmp_path / PROFILE_FILE).write_bytes(content)
    with pytest.raises(ModelError, match=PROFILE_FILE):
        Profile.load(tmp_path)
