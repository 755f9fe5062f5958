"""The sample's pairs as fine-tuning records."""

import json
from functools import cache

from tests.support.sample import good_pairs

TEMPLATES = (
    "Translate from {a} to {b}: {s}",
    "{s}\n\nPlease give the above in {b}.",
    'How do you say "{s}" in {b}?',
    "{a}: {s}\n{b}:",
    "Du bist ein Profi. Bring das in die andere Sprache.\n\n{s}",
)


@cache
def sound_pairs(count=300):
    """Distinct pairs of the sample that have no planted fault."""
    return list(dict.fromkeys(zip(*good_pairs(), strict=True)))[:count]


def prompted(pairs, templates=TEMPLATES, a="English", b="German"):
    """Each pair's prompt and reply. The templates take turns."""
    return [
        (templates[at % len(templates)].format(s=source, a=a, b=b), target)
        for at, (source, target) in enumerate(pairs)
    ]


def chat(*turns, system=None):
    roles = ["user", "assistant"] * len(turns)
    opening = [{"role": "system", "content": system}] if system else []
    return {"messages": opening + [{"role": roles[at], "content": text} for at, text in enumerate(turns)]}


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def chat_lines(exchanges):
    return json_lines(chat(*exchange) for exchange in exchanges)


def directions(found):
    chunks = found.corpus.rows()
    return [tags for chunk in chunks for tags in zip(*list(chunk.labels.values())[:2], strict=True)]
