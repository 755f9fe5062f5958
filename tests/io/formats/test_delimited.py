import csv
import io
import itertools

import pytest

from corpusscore.errors import InputError
from tests.support.reading import PAIRS, lines_of


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def test_quotes_in_tsv_are_text(desk):
    assert desk.read("a.tsv", '"Run\tLauf\nSit\tSitz\nEat"\tIss\n').pairs == [
        ('"Run', "Lauf"),
        ("Sit", "Sitz"),
        ('Eat"', "Iss"),
    ]
    dialogue = [('"Run!"', '"Lauf!"'), ('"Why?"', '"Warum?"'), ('""', '""')]
    assert desk.read("a.tsv", lines_of(dialogue)).pairs == dialogue
    mixed = [('"a ""b"" c"', "x"), ('say "d"', "y"), ("e", "z")]
    assert desk.read("a.tsv", lines_of(mixed)).pairs == mixed


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.txt", " ||| ")])
def test_every_cell_stays_a_string(desk, name, separator):
    rows = [("zero", "null"), ("None", "Keine"), ("N/A", "NA"), ("nan", "Oma"), ("007", "007")]
    assert desk.read(name, lines_of(rows, separator)).pairs == rows


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.txt", " ||| ")])
def test_odd_rows_keep_their_place(desk, any_block_size, name, separator):
    content = "a\tA\nHi\t\n\tHallo\nlonely\na\tb\tc\nb\tB\n\n".replace("\t", separator)
    found = desk.read(name, content)
    assert found.pairs == [
        ("a", "A"),
        ("Hi", ""),
        ("", "Hallo"),
        ("lonely", ""),
        ("a", f"b{separator}c"),
        ("b", "B"),
        ("", ""),
    ]
    assert found.faults == {4: "malformed", 5: "malformed"}


def test_bars_need_no_space_at_the_ends_of_a_line(desk):
    found = desk.read("a.txt", "a ||| A\nb |||\n||| C\nd|||e ||| D\n")
    assert found.pairs == [("a", "A"), ("b", ""), ("", "C"), ("d|||e", "D")] and not found.faults


RESAVED = list(
    itertools.product(
        [",", ";", "\t", "|"],
        [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
        [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
    )
)


@pytest.mark.parametrize("top", [[], [["en", "de"]], [["Our sentences, 2024"], [], ["SOURCE", " Target "]]])
def test_the_same_pairs_however_a_spreadsheet_saved_them(desk, top):
    for separator, quoting, (encoding, end) in RESAVED:
        content = written([*top, *PAIRS], delimiter=separator, quoting=quoting, lineterminator=end)
        found = desk.read("a.csv", content.encode(encoding))
        assert (found.pairs, found.faults) == (PAIRS, {}), content
        found.export(desk / "out.csv", drop=[3])
        kept = written(
            [*top, *PAIRS[:2], *PAIRS[3:]], delimiter=separator, quoting=quoting, lineterminator=end
        )
        assert (desk / "out.csv").read_bytes() == kept.encode(encoding)


@pytest.mark.parametrize("separator", [", ", " | ", "; ", "|||"])
def test_spaces_around_every_separator_are_not_text(desk, separator):
    rows = [("Good morning", "Guten Morgen"), ("Good night", "Gute Nacht"), ("Thank you", "Danke")]
    assert desk.read("a.csv", lines_of([("en", "de"), *rows], separator)).pairs == rows


def test_excels_separator_hint_is_no_pair(desk):
    assert desk.read("a.csv", "sep=;\n" + written(PAIRS, delimiter=";")).pairs == PAIRS


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_cell_of_several_lines_is_one_pair(desk, any_block_size, separator):
    rows = [PAIRS[0], ("First\n\nthird", 'Erste\n"zweite"'), *PAIRS[1:]]
    found = desk.read("a.csv", written([("en", "de"), *rows], delimiter=separator))
    assert found.pairs == rows
    assert [found.corpus.locate(line)[-7:] for line in (1, 2, 3)] == ["a.csv:2", "a.csv:3", "a.csv:7"]
    for drop in (1, 2, 3):
        found.export(desk / "out.csv", drop=[drop])
        kept = written([("en", "de"), *rows[: drop - 1], *rows[drop:]], delimiter=separator)
        assert (desk / "out.csv").read_bytes().decode() == kept


@pytest.mark.parametrize("broken", ['"Run,Lauf', 'Run,"Lauf', '"a \\"b\\" c",d'])
def test_a_stray_quote_in_csv_costs_one_row(desk, broken):
    found = desk.read("a.csv", f"en,de\n{broken}\n" + written(PAIRS))
    assert found.faults == {1: "malformed"} and found.pairs[1:] == PAIRS


def test_a_csv_cut_inside_a_cell_has_a_malformed_end(desk):
    assert desk.read("a.csv", written(PAIRS) + 'Hello,"Hallo We').faults == {7: "malformed"}


def test_a_cell_beyond_the_csv_modules_limit(desk):
    assert desk.read("a.csv", written([*PAIRS, ("a, " * 50_000, "b")])).pairs[6][1] == "b"


@pytest.mark.parametrize("name", ["train.en", "train.txt", "train"])
def test_one_side_alone_is_not_taken_for_csv(desk, name):
    with pytest.raises(InputError, match="second file"):
        desk.read(name, "Yes, please.\nNo, thanks.\nWell, maybe.\nGood, then.\n")


def test_rows_may_lack_last_cells_only_where_that_is_usual(desk):
    header = [("source", "target", "note")]
    usual = desk.read("a.tsv", lines_of([*header, (*PAIRS[0], "checked"), *PAIRS[1:]]))
    assert (usual.pairs, usual.faults) == (PAIRS, {})
    rare = desk.read("a.tsv", lines_of([*header, PAIRS[0], *[(*pair, "checked") for pair in PAIRS[1:]]]))
    assert rare.faults == {1: "malformed"}


def test_a_header_without_a_name_for_the_row_numbers(desk):
    found = desk.read("a.tsv", lines_of([("en", "de"), *[(at, *pair) for at, pair in enumerate(PAIRS, 1)]]))
    assert found.pairs == PAIRS and found.languages == ("en", "de")


def test_a_header_alone_and_an_empty_file_hold_no_pairs(desk):
    assert desk.read("a.csv", "source,target\n").pairs == []
    assert desk.read("a.tsv", "").pairs == []
    assert desk.read("a.tsv", "\n\t\n").pairs == [("", "")] * 2


def test_spaces_before_plain_cells_beside_quoted_ones(desk):
    found = desk.read("a.csv", 'en, de\n"Yes, please","Ja, bitte"\n"No, thanks", Nein\nWell, "Na, ja"\n')
    assert found.pairs == [("Yes, please", "Ja, bitte"), ("No, thanks", "Nein"), ("Well", "Na, ja")]


def test_a_doubled_quote_shows_that_a_tsv_is_quoted(desk):
    rows = [('He said "no"\tand\nleft', "Er ging"), PAIRS[0]]
    assert desk.read("a.tsv", written(rows, delimiter="\t")).pairs == rows


def test_a_huge_quoted_first_cell_does_not_hide_the_separator(desk):
    found = desk.read("a.csv", written([("a, " * 2_000_000, "b"), *PAIRS[:2]]))
    assert found.faults == {1: "too_long"} and found.pairs[1:] == PAIRS[:2]


def test_lines_that_each_close_a_quote_and_open_another_stay_rows(desk):
    found = desk.read("a.csv", "en,de\n" + 'x","y\n' * 500)
    assert list(found.faults) == list(range(1, 501))


@pytest.mark.parametrize("before", [3, 2500])
@pytest.mark.parametrize(
    "odd", [('Say "no".', "Sag nein."), ("Two\nlines", "Две строки"), ("a\nb", "c\nd"), ("One", "a\ttab")]
)
def test_the_quoting_of_pandas_is_found_wherever_it_first_shows(desk, before, odd):
    pairs = [(f"Sentence {at} here", f"Satz {at} hier") for at in range(before)] + [odd, PAIRS[0]]
    found = desk.read("a.tsv", written([("en", "de"), *pairs], delimiter="\t", lineterminator="\n"))
    assert (found.pairs, found.faults) == (pairs, {})
    found.export(desk / "out.tsv", drop=[1])
    assert desk.open(desk / "out.tsv").pairs == pairs[1:]


def test_a_speech_over_two_rows_is_no_quoted_cell(desk):
    pairs = [PAIRS[0], ('"Come in.', "Herein."), ('Sit down."', "Setz dich.")]
    assert desk.read("a.tsv", lines_of(pairs)).pairs == pairs


def test_the_quoting_can_be_stated(desk):
    content = '"Yes"\t"Ja"\nNo\tNein\n'
    assert desk.read("a.tsv", content).pairs[0] == ('"Yes"', '"Ja"')
    assert desk.read("a.tsv", content, quoting="csv").pairs[0] == ("Yes", "Ja")
    assert desk.read("a.csv", 'en;de\n"Go;Geh\nnow";jetzt\n', quoting="none").pairs == [
        ('"Go', "Geh"),
        ('now"', "jetzt"),
    ]
