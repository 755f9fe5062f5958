"""Find the templates of a sample of records, by peeling what they share off both ends of their prompts.

What many sentences begin with is shared too, so the replies decide: wording is what they do not translate.
"""

import re
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from corpusscore.io.contents import length_agreement
from corpusscore.io.records.templates import GAP, LANGUAGE, QUOTES, TAG, Template, asks, masked
from corpusscore.text.translation_words import speaks_of_translating

# Wording that says nothing of translating needs so many different sentences, and this share of the prompts.
# Within other wording it needs a larger share, since there it competes with "He said:".
MIN_SENTENCES = 3
MIN_SHARE, MIN_INNER_SHARE = 0.02, 0.1
# Among no more records than this, a whole line needs only two.
FEW_RECORDS = 20
# Without a mark to end it, wording shows only in more sentences than this.
MIN_UNMARKED_SENTENCES = 8
HALF, MOST, NEARLY_ALL = 0.5, 0.8, 0.9
MAX_PIECE_CHARACTERS = 600
MAX_PIECES = 60
# An instruction that is seen once must be brief, unless a colon, a line break or a language sets it apart.
MAX_BRIEF_WORDS = 8
# A translation has at most so many characters for each byte of its source.
MAX_GROWTH = 2.5

_WORD_CHARACTERS = 40
# By `is_opening`, the way to read a text. Read backwards, an ending is a beginning.
_WAYS = slice(None, None, -1), slice(None)
_STOPS = ".!?。！？।؟"
# The kinds of mark that part wording from a sentence. A translation may change a mark within its kind.
_KINDS = ("\n", ":：", QUOTES, "<>", "[]{}()（）【】", "=→|#*", "-–—", TAG, _STOPS)
_FIRM = _KINDS[:2]
_KIND_OF = {mark: kind for kind in _KINDS for mark in kind}
_COUNTED = {kind: re.compile(f"[{re.escape(kind)}]") for kind in _KINDS}
_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
# An apostrophe stands within a word, and is no quote.
_COUNTED[QUOTES] = re.compile(rf"(?!(?<=[^\W{_UNSPACED}])['’][^\W{_UNSPACED}])[{QUOTES}]")
_STOP = rf"(?<=[^\sA-Z.][.!?।؟])(?=\s)|(?<=[。！？])(?![{QUOTES}])"
# Where an opening piece may end, and where a closing piece may begin.
_AFTER_MARK = re.compile(
    rf"""(?<=\S)(?=[ \t\r]*\n) | (?<=:)(?![\d/]) | (?<=[：>\]】「『{TAG}]) | (?<=[)=→|*–—-])(?=\s)
    | (?<![^\s:：(])(?:```|"{{3}}|[{QUOTES}]) | (?<=[^\x00-\u2e7f][“"]) | {_STOP}""",
    re.VERBOSE,
)
_BEFORE_MARK = re.compile(
    rf"""(?<=\n) | (?=[<\[(（【」』{TAG}]) | (?<=\s)(?=[=→|#–—-]) | (?<=\S)(?=[{QUOTES}](?![A-Za-z]))
    | (?<=[.!?][”"’»)])(?=\s++[^a-z]) | {_STOP}""",
    re.VERBOSE,
)
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
# Such as "### Input:", a tag, or a language's name where no sentence would have it.
_LABEL = re.compile(
    rf"{TAG}|#+ ?\w+:|</?[|\w]+>|"
    rf"\[/?[A-Z]+\]|[\[<(]{LANGUAGE}[\]>)]|.*{LANGUAGE}[:：]|[{QUOTES}] \w+ {LANGUAGE}\?",
    re.DOTALL,
)
_INNER_LABEL = re.compile(r"\n\s*([^\n:：]{1,200}[:：]|[^\n]{1,200}(?=\n))")
# Tokens such as 2de, en-de and __opt_tgt_de, which are no words of a sentence.
_CODES = re.compile(r"(?:(?:[a-z]{2,3}-[a-z]{2}|\S*?(?:[_｟]|\d[a-z]{2})\S*+)(?: |\Z))++")
_LINE_END = re.compile(r"[^\S\n]*+(?:\n|\Z)")
_INNER_TAG = re.compile(r"</?\w+>")


class _Rest(NamedTuple):
    """What is left of a text once some wording is off, and the text of the other side."""

    text: str
    other: str


@dataclass(frozen=True)
class _Edge:
    """A piece at the start of some texts, or at their end."""

    piece: str
    is_opening: bool
    mark: str = ""  # the kind of mark between it and the rest, if there is one

    def off(self, rest: _Rest) -> _Rest:
        size = len(self.piece)
        return _Rest((rest.text[size:] if self.is_opening else rest.text[:-size]).strip(), rest.other)

    def within(self, template: Template, own: Collection[_Rest]) -> Template:
        """The template with this piece inside it, and the space that usually sets the piece off."""
        size = len(self.piece)
        insides = (text[size:] if self.is_opening else text[-size - 1 :: -1] for text, _ in own)
        space = Counter(text[: -len(text.lstrip()) or None] for text in insides).most_common(1)[0][0]
        if self.is_opening:
            return Template(template.before + self.piece + space, template.after)
        return Template(template.before, space[::-1] + self.piece + template.after)

    def is_untranslated(self, own: Collection[_Rest], share: float = MOST) -> bool:
        """Whether this share of the other sides lacks the piece's mark."""
        count = _COUNTED[self.mark].findall
        return sum(len(count(text)) > len(count(other)) for text, other in own) >= share * len(own)

    def is_echoed(self, own: Collection[_Rest], among: Collection[_Rest], share: float) -> bool:
        """Whether this share of the other sides has one word at this end, and those of other texts do not."""
        words, everywhere = (Counter(map(self._word_at_this_end, rests)) for rests in (own, among))
        word, count = words.most_common(1)[0]
        elsewhere = (everywhere[word] - count) / max(len(among) - len(own), 1)
        return bool(word) and count > max(share * len(own), 1) and 2 * elsewhere < count / len(own)

    def _word_at_this_end(self, rest: _Rest) -> str:
        words = _words(rest.other[:_WORD_CHARACTERS] if self.is_opening else rest.other[-_WORD_CHARACTERS:])
        return words[0 if self.is_opening else -1] if words else ""


def find_templates(prompts: Sequence[str], replies: Sequence[str]) -> Counter[Template]:
    """The templates of these prompts, with the number that have each. A prompt may have none."""
    found: Counter[Template] = Counter()
    rests = [_Rest(masked(prompt).strip(), reply) for prompt, reply in zip(prompts, replies, strict=True)]
    _peel(rests, Template(), found, MAX_PIECES)
    return found


def find_shared(texts: Sequence[str], others: Sequence[str]) -> list[Template]:
    """The templates of texts that need have none, the commonest first: replies, or a side of plain pairs.

    Such wording is a tag, or asks for a translation. Or else most texts have it and a mark sets it off, as
    none does the "A man" of captions.
    """
    found = [each for each in find_templates(texts, others) if _is_set_off(each)]
    counts = Counter({each: sum(each.find(text) is not None for text in texts) for each in found})
    return [
        each
        for each, count in counts.most_common()
        if count > HALF * len(texts) or ((each.asks or each.is_tags) and count >= MIN_SENTENCES)
    ]


def _is_set_off(template: Template) -> bool:
    before, after = template.before.rstrip(" "), template.after.lstrip(" ")
    is_marked = all(end in _KIND_OF for end in before[-1:] + after[:1])
    is_code = template.is_tags or bool(_CODES.fullmatch(before + after))
    return is_marked or is_code or speaks_of_translating(before + after)


def _peel(rests: list[_Rest], template: Template, found: Counter[Template], depth: int) -> list[_Rest]:
    """Add the templates that go on from this one to `found`, and return the texts that have none of them."""
    remaining = dict(enumerate(rests))
    # Sorted by an end, the texts that have a piece there stand together.
    ends = [sorted((rest.text[way], at) for at, rest in enumerate(rests)) for way in _WAYS]

    def having(edge: _Edge) -> dict[int, _Rest]:
        texts, piece = ends[edge.is_opening], edge.piece[_WAYS[edge.is_opening]]
        own = texts[bisect_left(texts, (piece,)) : bisect_left(texts, (piece + chr(sys.maxunicode),))]
        if edge.mark == "\n":  # not the texts whose line goes on
            own = [(text, at) for text, at in own if _LINE_END.match(text, len(piece))]
        return {at: rests[at] for at in sorted(at for _, at in own) if at in remaining}

    for edges in (_marked_edges, _unmarked_edges) if depth else ():
        for edge in edges(list(remaining.values())):
            own = having(edge)
            if not own or not _is_wording(edge, list(own.values()), remaining.values(), template):
                continue
            inner, peeled = edge.within(template, own.values()), {edge.off(own[at]): at for at in own}
            left = _peel(list(peeled), inner, found, depth - 1)
            for at in own:
                del remaining[at]
            if left and _is_stray(edge, [own[peeled[each]] for each in left], len(own)):
                remaining |= {peeled[each]: own[peeled[each]] for each in left}
            elif left:
                _close(left, inner, found, depth - 1)
    return list(remaining.values())


def _is_stray(edge: _Edge, left: Sequence[_Rest], among: int) -> bool:
    """Whether texts that have a piece, but none of the wording that goes with it, have it by chance."""
    if not _words(edge.piece):  # such as a sentence that opens with a quote of its own
        return not edge.is_untranslated(left)
    return len(left) < MIN_SHARE * among and edge.mark not in _FIRM and not speaks_of_translating(edge.piece)


def _close(rests: list[_Rest], template: Template, found: Counter[Template], depth: int) -> None:
    """Add a template. Where examples or context stand beside its sentence, a gap takes their place."""

    def fit(choice: tuple[Template, list[_Rest]]) -> tuple[float, float]:
        texts, others = zip(*choice[1], strict=True)
        return length_agreement(texts, others), 0 if choice[0] is template else -sum(map(len, texts))

    best = template, rests
    if depth and len(rests) >= MIN_SENTENCES:
        for label in _inner_labels(rests):
            later = [_Rest(text.rpartition(label)[2].strip(), other) for text, other in rests]
            earlier = [_Rest(text.partition(label)[0].strip(), other) for text, other in rests]
            best = max(
                best,
                (Template(f"{template.before}{GAP}{label} ", template.after), later),
                (Template(template.before, f"{label}{GAP}{template.after}"), earlier),
                key=fit,
            )
    if best[0] is template:
        found[template] += len(rests)
    elif left := _peel(best[1], best[0], found, depth - 1):
        _close(left, best[0], found, depth - 1)


def _inner_labels(rests: Sequence[_Rest]) -> Iterator[str]:
    """The lines, labels and tags within nearly all the texts, if the other sides have fewer of their kind."""
    for mark, start, pattern in (("\n", "\n", _INNER_LABEL), ("<>", "", _INNER_TAG)):
        if _Edge("", True, mark).is_untranslated(rests):
            counts = Counter(label for text, _ in rests for label in dict.fromkeys(pattern.findall(text)))
            shared = (label for label, count in counts.items() if count >= NEARLY_ALL * len(rests))
            yield from (start + label for label in shared if label.strip())


def _is_wording(edge: _Edge, own: Collection[_Rest], among: Collection[_Rest], template: Template) -> bool:
    """Whether a piece that these texts have, out of `among`, is no part of their sentences."""
    insides = [inside for rest in own if (inside := edge.off(rest).text)]
    if 2 * len(insides) <= len(own):
        return False
    sentences = min(len(set(insides)), len({other for _, other in own}))
    share, words = len(own) / len(among), _words(edge.piece)
    translates, names = speaks_of_translating(edge.piece), LANGUAGE in edge.piece
    is_common = sentences >= MIN_SENTENCES and share >= (MIN_INNER_SHARE if template else MIN_SHARE)
    is_usual = share >= NEARLY_ALL
    # A reply that speaks of translating may translate the piece, unless the rest of its prompt does so too.
    speaking = (
        speaks_of_translating(other) and not speaks_of_translating(text) for text, other in map(edge.off, own)
    )
    in_replies = translates and 2 * sum(speaking) > len(own)
    if not edge.mark:
        if template and is_usual and translates and not in_replies:
            return True
        if not is_common or (sentences < MIN_UNMARKED_SENTENCES and not (template and is_usual)):
            return False
        is_likely = ((names or is_usual) and len(words) >= 2) or (
            share > HALF and bool(_CODES.fullmatch(edge.piece))
        )
        return translates or (is_likely and not edge.is_echoed(own, among, MOST if template else HALF))
    # Some languages use a mark far more than others do, so a long piece needs less of this evidence.
    is_long = len(words) > 2
    is_untranslated = edge.is_untranslated(own, HALF if is_long and is_common else MOST)
    if translates or _LABEL.fullmatch(edge.piece) or (names and is_long and edge.mark == "\n"):
        if is_common and share >= MIN_INNER_SHARE:
            return True
        is_plain = edge.mark in _FIRM or names or (edge.mark != _STOPS and len(words) <= MAX_BRIEF_WORDS)
        # Within a template, a piece that few have may be an example that was drawn twice.
        if template and not is_usual:
            is_likely = translates and sentences >= MIN_SENTENCES
        else:
            is_likely = sentences >= MIN_SENTENCES or (is_plain and _leaves_enough(insides, own))
        return is_likely and is_untranslated and not in_replies
    if edge.mark == "\n" and is_long and sentences == 2 and len(among) <= FEW_RECORDS and not template:
        return is_untranslated
    if edge.mark == _STOPS and len(words) < 2:  # "Mr."
        return is_untranslated and is_common and is_usual
    if is_usual and sentences >= (2 if names or is_long else MIN_SENTENCES):
        return is_untranslated or (names and is_common)
    return is_untranslated and is_common and not edge.is_echoed(own, among, MOST if is_long else HALF)


def _leaves_enough(insides: Sequence[str], own: Collection[_Rest]) -> bool:
    """Whether what is left of the texts is long enough for their replies to translate it."""
    left, replies = "".join(insides), "".join(other for _, other in own)
    return MAX_GROWTH * len(left.encode()) >= len(replies)


def _marked_edges(rests: Sequence[_Rest]) -> list[_Edge]:
    """The pieces that a mark sets off, the commonest first, and then those that leave the best fit."""
    counts: Counter[_Edge] = Counter()
    misfits: dict[_Edge, int] = {}
    for rest in rests:
        for edge in dict.fromkeys(_outer_pieces(rest)):
            counts[edge] += 1
            misfits[edge] = abs(len(rest.text) - len(edge.piece) - len(rest.other))
    likely = (
        edge
        for edge, count in counts.items()
        if count >= min(2 if edge.mark == "\n" else MIN_SENTENCES, len(rests))
        or _LABEL.fullmatch(edge.piece)
        or asks(edge.piece)
    )
    return sorted(likely, key=lambda edge: (-counts[edge], misfits[edge]))


def _outer_pieces(rest: _Rest) -> Iterator[_Edge]:
    """What may be wording at either end of a text: its shortest piece, its instruction, and its line.

    An instruction reaches a language or a word for translating, and then a colon that the reply lacks.
    """
    text = rest.text
    yield from (edge for edges in (_openings, _closings) for edge in islice(edges(text), 1))
    for edges in (_openings, _closings) if asks(text) else ():
        asking = [edge for edge in edges(text) if asks(edge.piece)]
        reaching = [edge for edge in asking if speaks_of_translating(edge.piece)] or asking
        if reaching and reaching[0].is_opening and reaching[0].mark == _STOPS:
            firm = [edge for edge in reaching if edge.mark in _FIRM and edge.is_untranslated([rest])]
            reaching = firm or reaching
        yield from reaching[:1]
    for is_opening, line in ((True, text.partition("\n")[0]), (False, text.rpartition("\n")[2])):
        if line != text and len(line := line.strip()) <= MAX_PIECE_CHARACTERS:
            yield _Edge(line, is_opening, "\n")


def _openings(text: str) -> Iterator[_Edge]:
    for boundary in _AFTER_MARK.finditer(text):
        if (end := boundary.end()) > MAX_PIECE_CHARACTERS or end == len(text):
            return
        is_line = text[end : end + 5].lstrip(" \t\r").startswith("\n")
        yield _Edge(text[:end], True, "\n" if is_line else _KIND_OF[text[end - 1]])


def _closings(text: str) -> Iterator[_Edge]:
    boundaries = _BEFORE_MARK.finditer(text, max(len(text) - MAX_PIECE_CHARACTERS, 1))
    for start in reversed([boundary.start() for boundary in boundaries]):
        if piece := text[start:].lstrip():
            is_line = "\n" in text[start - 1 : len(text) - len(piece)]
            yield _Edge(piece, False, "\n" if is_line else _KIND_OF.get(piece[0], _STOPS))


def _unmarked_edges(rests: Sequence[_Rest]) -> Iterator[_Edge]:
    """The runs of words that texts share from their first word on, or back from their last."""
    for is_opening in (True, False):
        way = _WAYS[is_opening]
        groups: dict[str, list[tuple[str, _Rest]]] = {}
        for rest in rests:
            groups.setdefault(_up_to_next_word(text := rest.text[way], 0), []).append((text, rest))
        for run, texts in groups.items():
            if not run or (len(texts) < MIN_SENTENCES and not (is_opening and speaks_of_translating(run))):
                continue
            runs = [run]
            while len(run) < MAX_PIECE_CHARACTERS and len(texts) >= MIN_SENTENCES:
                longer = Counter(
                    _up_to_next_word(text, len(run)) for text, _ in texts if text.startswith(run)
                )
                run, count = longer.most_common(1)[0]
                if count < NEARLY_ALL * len(texts) or run == runs[-1]:
                    break
                runs.append(run)
            # The sentence keeps its own full stop.
            edges = [_Edge(run[way].lstrip("" if is_opening else _STOPS + " "), is_opening) for run in runs]
            own = [rest for text, rest in texts if text.startswith(runs[-1])]
            if len(edges) > 1 and edges[-1].is_echoed(own, own, MOST):
                # The run goes on into the sentences, so the wording ends with its last word that asks.
                edges = [edge for edge in edges if asks(edge.piece[way].rpartition(" ")[2][way])] or edges
            yield edges[-1]


def _up_to_next_word(text: str, start: int) -> str:
    token = _TOKEN.search(text, start)
    return text[: token.end() if token else start]


def _words(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if LANGUAGE in token or any(map(str.isalpha, token))]
