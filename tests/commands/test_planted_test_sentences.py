"""A test sentence planted anywhere in a record of any format reaches no export, under any mix of options."""

import json
import random
from xml.sax.saxutils import escape

import pandas as pd
import pytest

import corpusscore
from corpusscore.reasons import REASONS
from tests.support.reading import lines_of, tmx_of, wmt_xml_of, xliff_of
from tests.support.records import chat, sound_pairs

# Each has this number, which no format escapes.
SIGN = "4711"
SENTENCES = [
    'Ferry 4711 leaves "at once" & won\'t call at the old harbour.',
    "Den Schlüssel zu Keller 4711 hatte niemand gesehen.",
    "เรือข้ามฟาก 4711 ออกจากท่าเรือเก่าเวลาเจ็ดโมง",
    "渡轮4711七点钟从老港口出发。",
]
FRAMES = ("{}", ">>deu<< {}", "It rained. {} Then it stopped.", "Example: <b>{}</b>")
OTHERS = [reason for reason in REASONS if reason != "test_overlap"]
RECORDS, PLANTED, MIXES = 40, 12, 8


def asked(text):
    return f"Translate into German: {text}"


def as_chat(a, b, c, d):
    earlier = (asked(d), "Gut.") if SIGN in d else ()
    return chat(*earlier, asked(a), b, system=c if SIGN in c else None)


def as_preference(a, b, c, d):
    return {"prompt": asked(a), "chosen": b, "rejected": c, "tools": [{"arguments": json.dumps({"q": d})}]}


def as_po(a, b, c, d):
    a, b, c = (json.dumps(text, ensure_ascii=False) for text in (a, b, c))
    return f'# {d}\nmsgid {a}\nmsgid_plural "Some of these."\nmsgstr[0] {b}\nmsgstr[1] {c}\n\n'


def as_tmx(a, b, c, d):
    sides = zip(("en", "de", "th"), (a, b, c), strict=True)
    variants = "".join(
        f'<tuv xml:lang="{tag}"><note>{d}</note><seg>{text}</seg></tuv>' for tag, text in sides
    )
    return f"<tu>{variants}</tu>"


def as_xliff(a, b, c, d):
    rest = f"<alt-trans><target>{c}</target></alt-trans><note>{d}</note>"
    return f'<trans-unit id="u"><source>{a}</source><target>{b}</target>{rest}</trans-unit>'


def in_xml(rows):
    return [[escape(text).encode("ascii", "xmlcharrefreplace").decode() for text in row] for row in rows]


def table(rows):
    return pd.DataFrame(rows, columns=["source", "target", "comment", "note"])


def as_wmt(rows):
    a, b, c, d = zip(*in_xml(rows), strict=True)
    return wmt_xml_of(a, A=b, B=c, C=d)


# Each makes a file of rows of four texts: the sides, and two for whatever else the format holds.
FORMATS = {
    "a.tsv": lambda rows: lines_of([list(table([])), *rows]),
    "a.csv": lambda rows: table(rows).to_csv(index=False),
    "a.parquet": lambda rows: table(rows).to_parquet(),
    "chats.parquet": lambda rows: pd.DataFrame([as_chat(*row) for row in rows]).to_parquet(),
    "chats.jsonl": lambda rows: "".join(json.dumps(as_chat(*row)) + "\n" for row in rows),
    "preferences.json": lambda rows: json.dumps([as_preference(*row) for row in rows], indent=1),
    "languages.jsonl": lambda rows: "".join(
        json.dumps({"translation": dict(zip(("en", "de", "th", "zh"), row, strict=True))}) + "\n"
        for row in rows
    ),
    "a.tmx": lambda rows: tmx_of(*(as_tmx(*row) for row in in_xml(rows))),
    "a.xlf": lambda rows: xliff_of(*(as_xliff(*row) for row in in_xml(rows))),
    "a.po": lambda rows: "".join(as_po(*row) for row in rows),
    "a.xml": as_wmt,
}


def planted_rows(chance):
    pairs = sound_pairs()
    rows = [[*pairs[at], *pairs[at + RECORDS][::-1]] for at in range(RECORDS)]
    for count, row in enumerate(chance.sample(rows, PLANTED)):
        row[count % 4] = chance.choice(FRAMES).format(chance.choice(SENTENCES))
    return rows


def text_of(path):
    return pd.read_parquet(path).to_json() if path.suffix == ".parquet" else path.read_text("utf-8")


def some(chance, options):
    return {name: value for name, value in options.items() if chance.random() < 0.5}


@pytest.mark.parametrize("name", FORMATS)
def test_only_its_own_reason_lets_a_test_sentence_out(tmp_path, sample_model, name):
    chance, corpus, tests = random.Random(name), tmp_path / name, tmp_path / "test.txt"
    content = FORMATS[name](planted_rows(chance))
    corpus.write_bytes(content.encode() if isinstance(content, str) else content)
    tests.write_text("\n".join(SENTENCES), "utf-8")
    reading = {"source_lang": "en", "target_lang": "de", "against": tests, "progress": False}
    run = corpusscore.score(corpus, out=tmp_path / "run", model=sample_model, device="cpu", **reading)
    own = tmp_path / f"out{corpus.suffix.replace('xlf', 'tmx')}"
    lines, card = run.table["line"].tolist(), tmp_path / "card.md"
    overlapping = sum("test_overlap" in reasons for reasons in run.table["reasons"])
    assert overlapping == PLANTED * len(lines) // RECORDS

    run.export(own, keep=list(REASONS), card=card)
    assert SIGN in text_of(own) and f": {overlapping}." in card.read_text()
    run.mark(lines, keep=True)
    for _ in range(MIXES):
        options = {"keep": OTHERS, "keep_lines": lines, "keep_fraction": 1, "max_score": 1, "unique": "pair"}
        options = some(chance, options | {"best": 30, "prompt": "Say: {source}"})
        out = tmp_path / "out.jsonl" if "prompt" in options else chance.choice([own, tmp_path / "out.csv"])
        run.export(out, overwrite=True, card=card, **options)
        assert SIGN not in text_of(out) and "sentences: 0." in card.read_text()
        run.mark(chance.sample(lines, 10), keep=chance.choice([True, False, None]))
    forgiven = ["numbers", "markup", "malformed"]
    for out, fix in ((own, False), (tmp_path / "out.jsonl", True)):
        corpusscore.check(corpus, to=out, overwrite=True, keep=forgiven, fix=fix, **reading)
        assert SIGN not in text_of(out) and len(text_of(out)) > 1000


def test_a_mark_made_before_the_test_set_was_given_lets_nothing_out(tmp_path, sample_model, capsys):
    corpus, tests, out = (tmp_path / name for name in ("a.tsv", "test.txt", "out.tsv"))
    corpus.write_text(FORMATS["a.tsv"](planted_rows(random.Random(0))), "utf-8")
    tests.write_text("\n".join(SENTENCES), "utf-8")
    options = {"out": tmp_path / "run", "model": sample_model, "device": "cpu", "progress": False}
    corpusscore.score(corpus, **options).mark(range(1, RECORDS + 1), keep=True)
    corpusscore.score(corpus, against=tests, overwrite=True, **options).export(out)
    assert SIGN not in text_of(out) and len(text_of(out).splitlines()) == 1 + RECORDS - PLANTED
    assert f"Leaving out {PLANTED} pairs with a test sentence" in capsys.readouterr().err
