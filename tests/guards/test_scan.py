from dataclasses import replace
from itertools import product

import numpy as np

from corpusscore.guards.currencies import currency_mismatch, may_have_amounts
from corpusscore.guards.normalisation import without_subwords
from corpusscore.guards.repetition import looping_rows
from corpusscore.guards.scan import combine_keys, scan_texts
from corpusscore.text.words import count_spaced_words


def test_the_scan_counts_spaced_words_as_an_export_does():
    texts = ["", " ", "  two\twords ", *(f"a{chr(code)}b" for code in range(0x3100))]
    assert scan_texts(texts).spaced_words.tolist() == count_spaced_words(texts).tolist()


def test_pairs_with_equal_sides_keep_keys_of_their_own():
    keys = scan_texts([f"page {number}" for number in range(500_000)]).key()
    assert len(set(combine_keys(keys, keys).tolist())) == len(keys)


def test_an_amount_is_suspected_wherever_its_currency_stands():
    forms = ["{}5", "{} 5", "5{}", "5 {}.", "5,- {}", "5-{}", "1,200.5 Mio. {}", "5 millions de {}"]
    names = ["US$", "C$", "Rs.", "PFUND", "Kč", "рублей", "美元", "ドル", "원", "ดอลลาร์", "دولار", "Pf@@ und"]
    sources = [f"Ca. {form.format(name)}" for form, name in product(forms, names)]
    targets = ["1,200.5 €" if "200" in source else "5 €" for source in sources]
    found = [
        bool(currency_mismatch(without_subwords(one), other))
        for one, other in zip(sources, targets, strict=True)
    ]
    assert sum(found) > 0.9 * len(found)
    assert may_have_amounts(scan_texts(sources), scan_texts(targets))[found].all()


def test_the_echo_hides_no_loop():
    units = ["a", "ha ", "好", "a好", "ab好", "abcde好", "да, ", "one more time "]
    side = scan_texts([f"So: {unit * 20}"[:size] for unit, size in product(units, range(5, 70))])
    other, usable = scan_texts(["Text"] * len(side.texts)), np.ones(len(side.texts), bool)
    unfiltered = looping_rows(replace(side, echo=side.echo + 100), other, usable).tolist()
    assert len(unfiltered) > 300
    assert looping_rows(side, other, usable).tolist() == unfiltered
