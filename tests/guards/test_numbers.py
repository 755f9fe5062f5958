import pytest

from corpusscore.guards.numbers import number_agreement, read_numerals
from corpusscore.guards.pairs import guard_chunk, quote_fault
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import Fault

AGREEING = [
    ("1,500.25 kg", "1.500,25 kg"),
    ("1,500.25 kg", "1\u202f500,25 kg"),
    ("1,500 and 2.50", "2,5 und 1'500"),
    ("1,200,000 people", "12,00,000 लोग"),
    ("3-9 June", "3. bis 9. Juni"),
    ("June 3, 2021", "03.06.2021"),
    ("6/3/21", "2021-06-03"),
    ("June 3, 2021", "2021年6月3日"),
    ("June 3, the 9th games", "6月3日，第九届运动会"),
    ("40 kg in 1999", "١٩٩٩ ٤٠ كغ"),
    ("40 kg in 1999", "۱۹۹۹ کې ۴۰"),
    ("40 kg in 1999", "๑๙๙๙ ๔๐"),
    ("40 kg in 1999", "１９９９年に４０キロ"),
    ("at 3 p.m.", "um 15 Uhr"),
    ("at 3:30 p.m.", "à 15h30"),
    ("at 9:00 on 4 May", "am 4. Mai um 9 Uhr"),
    ("at 12:30 a.m.", "um 0.30 Uhr"),
    ("at 11 am", "saa 5 asubuhi"),
    ("the 1990s", "die 90er"),
    ("the 19th century", "1800-talet"),
    ("in 2018", "ปี 2561"),
    ("in 2018", "平成30年"),
    ("2 million", "2.000.000"),
    ("1.5 million", "150万"),
    ("3 billion", "30亿"),
    ("15,000 yen", "1万5000円"),
    ("125 million", "1億2千500万"),
    ("1.8 m", "180 cm"),
    ("10 miles", "16 km"),
    ("a 4' globe", "ein Globus von 120 cm"),
    ("90 degrees", "32 Grad"),
    ("888,000 firms", "über 880.000 Firmen"),
    ("call 555 0199", "ruf 5550199 an"),
    ("Sixty people from 12 towns", "60 Leute aus zwölf Städten"),
    ("in 20@@ 15 , 3 @.@ 5 %", "3,5 % im Jahr 2015"),
    ("▁in ▁20 15 ▁and ▁7", "▁7 ▁und ▁201 5"),
    ("three dogs", "3 Hunde"),
    ("3 dogs", "drei Hunde"),
]
CONFLICTING = [
    ("40 kg", "70 kg", "40 against 70"),
    ("40 kg", "400 kg", "40 against 400"),
    ("5 kg", "500 kg", "5 against 500"),
    ("3 dogs", "7 Hunde", "3 against 7"),
    ("40 kg", "٧٠ كغ", "40 against ٧٠"),
    ("1,500.25 kg", "1.500,52 kg", "1,500.25 against 1.500,52"),
    ("in 1978, 12 came", "1980 kamen 12", "1978 against 1980"),
    ("3-9 June", "3. bis 8. Juni", "9 against 8"),
    ("10 miles", "50 km", "10 against 50"),
    ("15,000 yen", "1万7000円", "15,000 against 1万7000"),
]


def flagged(source, target):
    return (guard_chunk(Chunk(1, [source, target], [target, source])) & Fault.NUMBERS.value > 0).tolist()


@pytest.mark.parametrize(("source", "target"), AGREEING)
def test_the_same_numbers_written_another_way(source, target):
    assert flagged(source, target) == [False, False]


@pytest.mark.parametrize(("source", "target", "seen"), CONFLICTING)
def test_other_numbers(source, target, seen):
    assert flagged(source, target) == [True, True]
    assert quote_fault(Fault.NUMBERS, source, target) == seen


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,500.25 and 1.500,25", [1500.25, 1500.25]),
        ("0,125 or 12 345 678", [0.125, 12345678]),
        ("1億2千500万, 3万5千 and 2.5亿", [125_000_000, 35_000, 250_000_000]),
        ('<h1 id="7">4</h1> &#91;', [4]),
    ],
)
def test_values(text, values):
    assert [numeral.value for numeral in read_numerals(text)] == values


def test_agreement_counts_matched_and_unmatched_numbers():
    agreement = number_agreement(
        ["no digits", "40 kg in 1999", "40 kg in 1999", "page 217", "three dogs"],
        ["keine Ziffern", "1999: 40 kg", "1999: 70 kg", "Seite", "3 Hunde"],
    )
    assert agreement.matched.tolist() == [0, 2, 1, 0, 1]
    assert agreement.unmatched.tolist() == [0, 0, 2, 1, 0]


@pytest.mark.parametrize(
    "text", ["9" * 5000, "1," * 5000, "1兆" * 2000, " ".join(map(str, range(3000, 6000)))], ids=len
)
def test_floods_of_digits(text):
    agreement = number_agreement([text, text], [text, "Seite 217"])
    assert agreement.unmatched[0] == 0 < agreement.unmatched[1]
