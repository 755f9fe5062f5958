"""Many more kinds of noise than the self-test plants, on either side, for the combiner to learn from."""

import re
from collections.abc import Sequence
from random import Random

from corpusscore.rank.damage import DAMAGES, Damage, damaged, pieces
from planting import CLEAN, Planted

# Good pairs that are merely untidy, so that untidiness alone is not learnt as noise.
UNTIDY_SHARE = 0.03


def _part(text: str, start: float, end: float) -> str:
    words, joint = pieces(text)
    first = min(round(len(words) * start), len(words) - 1)
    return joint.join(words[first : max(round(len(words) * end), first + 1)])


def _closed(text: str, like: str) -> str:
    return text.rstrip(",;:") + (like[-1] if not like[-1].isalnum() else "")


def _reordered(text: str, chance: Random) -> str:
    """Shuffled or reversed, with the first capital and the last mark left where they were."""
    words, joint = pieces(text.rstrip(".!?"))
    if len(words) < 4:
        return text
    words[0] = words[0].lower()
    mixed = joint.join(words[::-1] if chance.random() < 0.3 else chance.sample(words, len(words)))
    return _closed(mixed[0].upper() + mixed[1:], text)


def _misspelt(text: str, chance: Random) -> str:
    share = chance.uniform(0.2, 0.5)
    return "".join(chance.choice(text) if chance.random() < share else letter for letter in text)


def _junk(chance: Random) -> str:
    signs = chance.choice(["0123456789.,-/", "abcdefxyz0123456789_/=&", "|*#>-_=+"])
    return " ".join(
        "".join(chance.choices(signs, k=chance.randint(1, 9))) for _ in range(chance.randint(2, 14))
    )


def _near_copy(other: str, chance: Random) -> str:
    words, joint = pieces(other)
    return joint.join([word for word in words if chance.random() > 0.15] or words).rstrip(".")


def _drawn(text: str, stranger: str, share: float, chance: Random) -> str:
    words, joint = pieces(text)
    return joint.join(
        chance.choice(pieces(stranger)[0]) if chance.random() < share else word for word in words
    )


def _mistranslated(text: str, stranger: str, chance: Random) -> str:
    """The text with many of its long words wrong or made up, as a weak model leaves it."""
    words, joint = pieces(text)
    others = sorted(pieces(stranger)[0], key=len)[-5:]
    longest = sorted(range(len(words)), key=lambda at: -len(words[at]))[: max(len(words) // 2, 1)]
    for at in chance.sample(longest, max(round(len(longest) * chance.uniform(0.4, 0.9)), 1)):
        other = chance.choice(others)
        words[at] = other if chance.random() < 0.7 else words[at][:2] + other[2:]
    return joint.join(words)


def _one_word(text: str, stranger: str, chance: Random) -> str:
    """The text with another name, number or long word in one place, as two pages of one template have."""
    (words, joint), others = pieces(text), pieces(stranger)[0]

    def shape(word: str) -> int:
        return 3 if word[0].isdigit() else 0 if len(word) < 4 else 1 + word[0].isupper()

    at = chance.choices(range(len(words)), [shape(word) ** 2 + 0.01 for word in words])[0]
    if shape(words[at]) == 3:
        words[at] = re.sub(r"\d", lambda _: str(chance.randrange(10)), words[at])
    else:
        words[at] = chance.choice([word for word in others[1:] if shape(word) == shape(words[at])] or others)
    return joint.join(words)


def _headed(text: str, stranger: str, chance: Random) -> str:
    """The text after a heading or a menu's words, or before them."""
    words, joint = pieces(stranger.rstrip(".!?"))
    heading = joint.join(words[-max(min(chance.randint(3, 7), len(words)), 1) :])
    heading = chance.choice([heading.title(), heading[0].upper() + heading[1:]])
    mark = chance.choice([" ", ": ", " - ", " | ", ". "])
    return heading + mark + text if chance.random() < 0.7 else f"{text} {heading}"


def _looping(text: str, chance: Random) -> str:
    """The text with a phrase said again and again in place of what follows, as a weak model leaves it."""
    words, joint = pieces(text)
    end = chance.randint(1, max(len(words) * 2 // 3, 1))
    phrase = words[max(end - chance.randint(1, 4), 0) : end]
    again = phrase * chance.randint(1, 3)
    return joint.join([*words[:end], *again, *words[end + max(len(again), len(words) // 3) :]])


# Each name is a reason, and after the colon a way to earn it. t: this side, o: the other, s: a stranger.
# fmt: off
_WAYS: dict[str, Damage] = {
    "misaligned:stranger": DAMAGES["misaligned"],
    "misaligned:neighbour": DAMAGES["misaligned"],
    "misaligned:same length": DAMAGES["misaligned"],
    "misaligned:half": lambda t, o, s, c: (f"{_part(t, 0, c.uniform(0.25, 0.5))} {_part(s, 0.4, 1)}", o),
    "misaligned:words": lambda t, o, s, c: (_drawn(t, s, 0.6, c), o),
    "misaligned:related": DAMAGES["misaligned"],
    "misaligned:clause changed": DAMAGES["clause_changed"],
    "misaligned:name": DAMAGES["name_changed"],
    "misaligned:one word": lambda t, o, s, c: (_one_word(t, s, c), o),
    "misaligned:some words": lambda t, o, s, c: (_drawn(t, s, c.uniform(0.25, 0.45), c), o),
    "misaligned:long words": lambda t, o, s, c: (_mistranslated(t, s, c), o),
    "length:clause added": DAMAGES["clause_added"],
    "length:clause dropped": DAMAGES["clause_dropped"],
    "length:heading": lambda t, o, s, c: (_headed(t, s, c), o),
    "garbled:looping": lambda t, o, s, c: (_looping(t, c), o),
    "untranslated:copy": DAMAGES["copied"],
    "untranslated:near copy": lambda t, o, s, c: (_near_copy(o, c), o),
    "untranslated:half": lambda t, o, s, c: (f"{_part(t, 0, 0.35)} {_part(o, 0.35, 1)}", o),
    "wrong_language:foreign": DAMAGES["misaligned"],
    "wrong_language:backwards": DAMAGES["wrong_language"],
    "wrong_language:other side's": DAMAGES["misaligned"],
    "wrong_language:junk": lambda t, o, s, c: (_junk(c), o),
    "swapped:both": DAMAGES["swapped"],
    "length:truncated": DAMAGES["truncated"],
    "length:closed": lambda t, o, s, c: (_closed(_part(t, 0, c.uniform(0.2, 0.6)), t), o),
    "length:headless": lambda t, o, s, c: (_part(t, c.uniform(0.4, 0.7), 1), o),
    "length:overlong": DAMAGES["overlong"],
    "length:prefixed": lambda t, o, s, c: (f"{s} {t}", o),
    "garbled:shuffled": DAMAGES["shuffled"],
    "garbled:reordered": lambda t, o, s, c: (_reordered(t, c), o),
    "garbled:misspelt": lambda t, o, s, c: (_misspelt(t, c), o),
}
# fmt: on
_COMMON = ("stranger", "foreign", "truncated", "overlong", "shuffled")
PARTIAL = (
    *("related", "clause changed", "name", "one word", "some words", "long words"),
    *("clause added", "clause dropped", "heading"),
)
# A related sentence has at most this share of its words in common, or it might be a true paraphrase.
MAX_RELATED_SHARE = 0.5


def plant_widely(
    sources: Sequence[str],
    targets: Sequence[str],
    share: float,
    mostly: str,
    seed: int,
    foreign: Sequence[str],
) -> Planted:
    """The mix of kinds, and of sides, differs from seed to seed, as it does from corpus to corpus."""
    chance, pairs = Random(seed), list(zip(sources, targets, strict=True))
    weights = [
        chance.gammavariate(2, 2.5 if way.partition(":")[2] in (*_COMMON, *PARTIAL) else 1) for way in _WAYS
    ]
    if mostly:
        wanted = [
            way.partition(":")[2] in PARTIAL if mostly == "partial" else way.startswith(mostly)
            for way in _WAYS
        ]
        main = [weight if is_main else 0 for is_main, weight in zip(wanted, weights, strict=True)]
        weights = [
            weight + 3 * sum(weights) * part / sum(main) for weight, part in zip(weights, main, strict=True)
        ]
    on_target = chance.random()
    planted = Planted([], [], [])
    for row, pair in enumerate(pairs):
        side, noisy, kind = int(chance.random() < on_target), pair, CLEAN
        if chance.random() < share:
            (way,) = chance.choices(list(_WAYS), weights)
            noisy = damaged(_WAYS[way], pair, _stranger(way, pairs, row, side, foreign, chance), side, chance)
            kind = way if sorted(noisy) != sorted(pair) or way == "swapped:both" else CLEAN
        elif chance.random() < UNTIDY_SHARE:
            noisy = _untidy(pair, side, chance)
        planted.sources.append(noisy[0])
        planted.targets.append(noisy[1])
        planted.kinds.append(kind)
    return planted


def _stranger(
    way: str, pairs: list[tuple[str, str]], row: int, side: int, foreign: Sequence[str], chance: Random
) -> tuple[str, str]:
    match way.partition(":")[2]:
        case "related":
            return _most_related(pairs, row, chance)
        case "clause changed" | "clause added" | "heading" | "some words" if chance.random() < 0.6:
            return pairs[row - chance.randint(1, 3)]
        case "neighbour":
            return pairs[row - chance.randint(1, 3)]
        case "same length":
            others = [pair for pair in chance.sample(pairs, 12) if pair != pairs[row]]
            return min(others, key=lambda pair: abs(len(pair[side]) - len(pairs[row][side])))
        case "foreign":
            return (chance.choice(foreign),) * 2
        case "other side's":
            return chance.choice(pairs)[::-1]
    return chance.choice(pairs)


def _most_related(pairs: list[tuple[str, str]], row: int, chance: Random) -> tuple[str, str]:
    """Of the lines nearby and some others, the one whose source has the most in common with this one's."""
    own = set(pairs[row][0].lower().split())

    def shared(pair: tuple[str, str]) -> float:
        words = set(pair[0].lower().split())
        share = sum(map(len, own & words)) / sum(map(len, own | words))
        return share if share <= MAX_RELATED_SHARE else -1

    return max([*pairs[max(row - 40, 0) : row + 40], *chance.sample(pairs, 200)], key=shared)


def _untidy(pair: tuple[str, str], side: int, chance: Random) -> tuple[str, str]:
    change = chance.choice(
        [lambda text: text.rstrip(".") or text, str.lower, str.upper, str.title, '"{}"'.format, "- {}".format]
    )
    both = chance.random() < 0.6
    source, target = (change(text) if both or number == side else text for number, text in enumerate(pair))
    return source, target
