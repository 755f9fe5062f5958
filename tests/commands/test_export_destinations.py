"""What an export refuses to write, what it writes beside the pairs, and what it admits."""

import gettext
import os
from pathlib import Path

import polib
import pytest

import corpusscore
from corpusscore.cli.main import main
from corpusscore.findings import Finding
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.text.hashing import hash_files
from tests.support.made_runs import Pair, make_run
from tests.support.reading import PAIRS, lines_of

RUN = [*(Pair(*pair) for pair in PAIRS * 2)]
RUN[1] = Pair(*PAIRS[1], 0.9, ("length",))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name).absolute()


def export(words):
    return main(["export", "run", *words.split()])


def run_of_a_folder(second="b.en-de.tsv"):
    for name in ("a.en-de.tsv", second):
        save(f"in/{name}", lines_of(PAIRS))
    make_run(Path(), RUN, inputs=["in"])


@pytest.mark.parametrize(
    "words",
    [
        "t.en o.de",
        "tests/deep/t.tsv",
        "link.tsv",
        "moved.tsv",
        "trusted.tsv",
        "o.tsv --card model/config.json",
        "o.tsv --weights t.en",
        "o.tsv --rejects tests/deep/t.tsv",
    ],
)
def test_nothing_that_the_run_was_made_from_is_replaced(words, capsys):
    names = ("t.en", "tests/deep/t.tsv", "trusted.tsv", "model/config.json", "moved.tsv")
    files = {save(name, text := f"In {name}\tIn {name}\n"): text for name in names}
    os.link("tests/deep/t.tsv", "link.tsv")
    signature = {
        "against": [
            *({"path": str(Path(name).absolute()), "hash": None} for name in ("t.en", "tests")),
            {"path": "/elsewhere/moved.tsv", "hash": hash_files([Path("moved.tsv")])},
        ],
        "trusted": open_corpus(["trusted.tsv"], InputOptions(), Path("spool")).describe(),
        "settings": {"model": str(Path("model").absolute())},
    }
    make_run(Path(), RUN, signature=signature)
    assert export(f"{words} --overwrite") == 2 and "never overwritten" in capsys.readouterr().err
    assert {path: path.read_text() for path in files} == files


def test_check_replaces_no_file_in_a_folder_of_test_sets():
    test = save("tests/t.tsv", lines_of(PAIRS[:2]))
    words = ["check", str(save("a.tsv", lines_of(PAIRS))), "--against", "tests", "--overwrite", "--to"]
    assert main([*words, "tests/t.tsv"]) == 2 and test.read_text() == lines_of(PAIRS[:2])


def test_extras_may_lie_inside_the_output_folder():
    run_of_a_folder()
    assert export("out --card out/README.md --rejects out/logs/gone.jsonl --weights weights") == 0
    written = {str(path.relative_to("out")) for path in Path("out").rglob("*.*")}
    assert written == {"a.en-de.tsv", "b.en-de.tsv", "README.md", "logs/gone.jsonl"}
    assert Path("out/b.en-de.tsv").read_text() == lines_of(PAIRS)
    assert PAIRS[1][1] in Path("out/logs/gone.jsonl").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "out --card out/a.en-de.tsv",
        "out --rejects out/b.en-de.tsv",
        "out --card out/a.en-de.tsv/card.md",
        "out --card out/x.tsv --rejects out/x.tsv",
        "out --card out",
        "out/all.tsv --card out",
        "all.tsv --weights all.tsv/weights",
    ],
)
def test_a_clash_is_refused_and_nothing_is_written(words):
    run_of_a_folder()
    assert export(f"{words} --overwrite") == 2
    assert {path.name for path in Path().iterdir()} == {"in", "run"}


@pytest.mark.parametrize("second", ["b.en-ru.tsv", "b.ja-zh.tsv"])
def test_several_language_pairs_are_not_mixed_without_their_names(second, capsys):
    run_of_a_folder(second)
    for words, remedy in (("o.src o.tgt", "for a folder"), ("o.jsonl --prompt {source}", "{target_lang}")):
        assert export(words) == 2 and remedy in capsys.readouterr().err
    assert main(["check", "in", "--to", "o.src", "o.tgt"]) == 2
    assert not list(Path().glob("o.*"))
    assert export("o.tsv") == export("o.jsonl --prompt {target_lang}:{source}") == 0


@pytest.mark.parametrize("kind", ["too_small", "too_noisy", "model_languages"])
def test_the_export_and_its_card_repeat_the_doubts_of_the_run(kind, capsys):
    make_run(Path(), RUN, findings=(Finding(kind, "Only the guards flag."), Finding("bpe", "Split words.")))
    assert export("o.tsv --card card.md") == export("--dry-run") == 0
    said = capsys.readouterr().out
    assert said.count("Warning: Only the guards flag.") == 2 and "Split" not in said
    assert "Only the guards flag." in Path("card.md").read_text()


@pytest.mark.parametrize(
    ("rule", "forms"),
    [("n != 1", ["%d Tür", "Türen"]), ("n==1 ? 0 : n<5 ? 1 : 2", ["%d дверь", "двери", "%d дверей"])],
)
@pytest.mark.parametrize("command", ["check", "export"])
def test_no_plural_form_is_left_blank(rule, forms, command, capsys):
    catalogue = polib.POFile()
    catalogue.metadata = {
        "Content-Type": "text/plain; charset=UTF-8",
        "Plural-Forms": f"nplurals={len(forms)}; plural={rule};",
    }
    catalogue.append(
        polib.POEntry(msgid="%d door", msgid_plural="%d doors", msgstr_plural=dict(enumerate(forms)))
    )
    catalogue.append(polib.POEntry(msgid="Tea", msgstr="Tee"))
    catalogue.save("a.po")
    if command == "check":
        corpusscore.check("a.po", to="o.po")
    else:
        pairs = [Pair("x", form, *(() if "%d" in form else (0.9, ("placeholders",)))) for form in forms]
        make_run(Path(), [*pairs, Pair("Tea", "Tee")], inputs=["a.po"])
        assert export("o.po --rejects gone.jsonl") == 0
        assert len(Path("gone.jsonl").read_text().splitlines()) == len(forms)
    assert "shared a PO entry" in capsys.readouterr().err
    polib.pofile("o.po").save_as_mofile("o.mo")
    with Path("o.mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    assert (compiled.ngettext("%d door", "%d doors", 2), compiled.gettext("Tea")) == ("%d doors", "Tee")
