"""`show --search` and `--lines`, and a long record's piece at fault on a terminal and in a notebook."""

import re

import pytest

import corpusscore
from corpusscore.cli.main import main
from tests.support.made_documents import DOCUMENT, with_pieces
from tests.support.made_runs import Pair, make_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    texts = ["Gru\u0308ße (a+b)", "دا كار 5", "word " * 300 + "GRÜßE", "-x…"]
    pairs = [
        Pair(text, "b", 0.6 + at / 10, ("length",) if at else ("numbers",)) for at, text in enumerate(texts)
    ]
    return with_pieces(make_run(tmp_path_factory.mktemp("show"), [*pairs, DOCUMENT])).path


@pytest.mark.parametrize(
    ("options", "lines", "heading"),
    [
        (["--search", "grüße"], [3, 1], "2 pairs with “grüße”."),
        (["--search", "grüße", "--top", "1"], [3], "2 pairs with “grüße”, of which the worst 1:"),
        (["--search", "grüße", "--reason", "numbers"], [1], "1 pair with the reason numbers with “grüße”."),
        (["--search", "(A+B"], [1], "1 pair"),
        (["--search", "کار ۵"], [2], "1 pair"),
        (["--search=-x..."], [4], "1 pair"),
        (["--search", "\udcff"], [], "0 pairs"),
        (["--lines", "2 to 1,000", "--top", "1"], [2, 3, 4, 5], "4 pairs in lines 2 to 5."),
    ],
)
def test_show_reads_every_pair(run, capsys, options, lines, heading):
    assert main(["show", str(run), *options]) == 0
    said = capsys.readouterr().out
    assert said.startswith(heading) and list(map(int, re.findall(r"^  line (\d+)", said, re.M))) == lines
    assert ("GRÜßE" in said) == ("--lines" in options)


@pytest.mark.parametrize("lines", ["0", "6", "3-2", "a", "9" * 30])
def test_a_senseless_range_is_refused(run, capsys, lines):
    assert main(["show", str(run), "--lines", lines]) == 2
    assert "--lines takes a line from 1 to 5" in capsys.readouterr().err


def test_the_piece_at_fault_is_named_quoted_and_shaded(run):
    account = corpusscore.load(run).explain(5)
    said = repr(account)
    assert "piece 150 of 200, and 1 more" in said and "Sentence 20." not in said.partition("Why")[0]
    assert "In piece 150 of 200, the target has nothing for this in the source: “Sentence 150.”." in said
    assert "In piece 20 of 200, misaligned: “Sentence 20.” against “Satz 20.”." in said
    assert "⟦Sentence 150.⟧ Sentence 151." in said and "Satz 149. ⟦⟧ Satz 151." in said
    assert re.search(r"<span title[^>]*>⟦Sentence 150\.</span>", account._repr_html_())
