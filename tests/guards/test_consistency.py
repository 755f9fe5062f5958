import pandas as pd

import corpusscore
from corpusscore.guards import duplicates

KIND = "inconsistent_translations"


def findings(*inputs, **options):
    return [
        each for each in corpusscore.check(*inputs, progress=False, **options).findings if each.kind == KIND
    ]


def test_a_source_with_two_translations_is_named():
    pairs = [("Save", "Speichern"), ("Open", "Öffnen"), ("&Save", "Sichern"), ("Open", "Ö&ffnen")]
    (finding,) = findings(*map(list, zip(*pairs, strict=True)))
    assert (finding.sources, finding.lines) == (1, [[1, 3]])
    assert '"Save" as "Speichern" in pair 1 and "Sichern" in pair 3' in finding.message


def test_questions_contexts_and_flagged_pairs_are_no_inconsistency():
    assert not findings(["You go.", "You go?", "Page 4", "Page 4"], ["你去。", "你去吗？", "第4页", "第7页"])
    table = pd.DataFrame({"en": ["Open"] * 2, "ru": ["Открыть", "Открыт"], "context": ["verb", "state"]})
    assert not findings(table)
    assert findings(table.assign(context="verb"))


def test_a_large_corpus_is_counted_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(duplicates, "KEYS_PER_PART", 2000)
    sources = [f"Item {number // 2}" for number in range(8000)]
    (finding,) = findings(
        sources, [f"{('Teil', 'Ding')[number % 2]} {number // 2}" for number in range(8000)]
    )
    assert (finding.sources, finding.lines) == (4000, [[1, 2], [3, 4], [5, 6]])
