import pytest

import corpusscore
from corpusscore.guards.scan import scan_texts
from corpusscore.guards.templates import MIN_PAIRS, template_keys

TOWNS = ["Ulm", "Bonn", "Kiel", "Bad Ems", "Trier", "Jena", "Gera", "Mainz", "Essen", "Fulda", "Hof"]


def are_alike(*pairs):
    sources, targets = map(list, zip(*pairs, strict=True))
    return len(set(template_keys(scan_texts(sources), scan_texts(targets)))) == 1


@pytest.mark.parametrize(
    "pairs",
    [
        [("Ulm: 12 degrees", "Ulm: 12 Grad"), ("Bad Ems: -3.5 degrees", "Bad Ems: -3,5 Grad")],
        [
            ("It will rain in Munich today.", "Heute regnet es in München."),
            ("It will rain in Ulm today.", "Heute regnet es in Ulm."),
        ],
        [
            ("It will rain in Rome today.", "今天罗马会下雨。"),
            ("It will rain in Oslo today.", "今天奥斯陆会下雨。"),
        ],
        [("Write to a@b.org", "Schreib an a@b.org"), ("Write to www.cd.com/e", "Schreib an www.cd.com/e")],
    ],
)
def test_digits_names_and_addresses_do_not_part_a_template(pairs):
    assert are_alike(*pairs)


@pytest.mark.parametrize(
    "pairs",
    [
        [
            ("The dog sleeps in the sun.", "Der Hund schläft in der Sonne."),
            ("The cat sleeps in the sun.", "Der Kater schläft in der Sonne."),
        ],
        [("Save as Image", "Als Bild speichern"), ("Save as Template", "Als Vorlage speichern")],
        [("Open New Window", "打开新的窗口"), ("Open New Folder", "打开新文件夹")],
    ],
)
def test_nouns_and_labels_do(pairs):
    assert not are_alike(*pairs)


def test_many_distinct_pairs_make_a_template_that_flags_nothing():
    def check(towns):
        sides = (
            [text.format(town) for town in towns] for text in ("It is warm in {}.", "In {} ist es warm.")
        )
        return corpusscore.check(*sides, progress=False)

    found = check(TOWNS)
    assert found.counts == {"template": len(TOWNS)} and found.to_json()["flagged"] == 0
    assert "template" not in check(TOWNS[: MIN_PAIRS - 1] * 3).counts
