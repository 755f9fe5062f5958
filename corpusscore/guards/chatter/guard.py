"""The chatter guard. Chatter is a fragment that the partner lacks, with a sign that a model wrote it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice, pairwise
from math import comb, sqrt
from statistics import fmean, median
from typing import Any, Self

from corpusscore.guards.chatter.fragments import HEAD, Fragment, Lengths, fragments_of, may_recur
from corpusscore.guards.chatter.phrases import LANGUAGES, SIGN, evidence_of, kinds_by_row, phrase_evidence
from corpusscore.guards.language_id import usual_language
from corpusscore.text.characters import pack
from corpusscore.text.ragged import Ragged
from corpusscore.text.words import MARK, split_words

# The log odds that make a fragment chatter, and what it counts to be a wording that this side keeps adding.
ENOUGH, STOCK = 4.5, 6.0
# A long sentence has a phrase by chance. Each unit of a fragment's punctuation sets off so many characters.
SET_OFF = 150
# A model wrote a side if so many of its texts show that, and this share, which is far above a crawl's.
MIN_USES, MIN_SHARE = 3, 0.001
# In a language without phrases, the sign is that this share of the texts has a wording that makes them too
# long: by so much on average, and in all.
MIN_ADDED_SHARE, CLEAR_GAIN, TOTAL_GAIN = 0.01, 0.2, 2.0
# A wording is added if its uses give this much evidence: in all, on average, and in the mean length.
MIN_TOTAL, MIN_MEAN, MIN_MEAN_GAIN = 4.5, 0.8, -0.4
# A word translates a wording if half of the partners have it, and that is less likely than this by chance.
BY_CHANCE = 1e-4
# Templates, lengths and common words are learnt from so many pairs, and a wording is judged by so many.
MEASURED_PAIRS, MAX_USES = 2000, 40
# Sources may have a prompt for each direction. One that counts has this share of them.
MIN_PROMPT_SHARE = 0.05

Uses = dict[str, Fragment]  # of one wording, by the partner


@dataclass(frozen=True)
class SideChatter:
    """The guard for one side. It knows wordings by their keys, so that a model's folder holds none."""

    lengths: Lengths = field(default_factory=Lengths)
    templates: frozenset[int] = frozenset()  # what most pairs share is meant to be there
    stock: frozenset[int] = frozenset()
    by_model: bool = False

    @classmethod
    def learn(cls, texts: Sequence[str], partners: Sequence[str], *, is_source: bool) -> Self:
        templates = _templates(texts[:MEASURED_PAIRS], partners[:MEASURED_PAIRS], is_source)
        texts = list(map(cls(templates=templates)._bare, texts)) if templates else texts
        side = cls(Lengths.learn(texts[:MEASURED_PAIRS], partners[:MEASURED_PAIRS]), templates)
        usual, packed = _word_shares(partners[:MEASURED_PAIRS]), pack(texts)

        @cache
        def added() -> dict[int, Uses]:
            """Every added wording. That is slow, and most sides need only those with phrases."""
            wordings = _recurring(texts, partners, range(len(texts)))
            return {key: uses for key, uses in wordings.items() if side._is_added(uses, usual)}

        stock = {
            key: uses
            for key, uses in _recurring(texts, partners, kinds_by_row(packed)).items()
            if len(uses) >= MIN_USES and _phrases(uses) >= SIGN and side._is_added(uses, usual)
        }
        if len(texts) >= 3 * MIN_USES and usual_language(texts) not in LANGUAGES:
            beside = {key: uses for key, uses in added().items() if side._lengthens(uses)}
            if len(set().union(*beside.values())) >= max(3 * MIN_USES, MIN_ADDED_SHARE * len(texts)):
                stock |= beside
        side = replace(side, stock=frozenset(stock))
        found = Counter(fragment.key for fragment in side.chatter(texts, partners, packed).values())
        # One wording may have a phrase by chance, so its repeats say less than other wordings do.
        if sum(map(sqrt, found.values())) < max(MIN_USES, MIN_SHARE * len(texts)):
            return side
        # A crawl repeats sentences beside wrong partners too, but not as often as the model repeats itself.
        often = median(map(len, stock.values())) / 2 if stock else 0
        more = (key for key, uses in added().items() if len(uses) >= often)
        return replace(side, stock=side.stock.union(more), by_model=True)

    def chatter(
        self, texts: Sequence[str], partners: Sequence[str], packed: Ragged | None = None
    ) -> dict[int, Fragment]:
        """The chatter of each text that has some, by its row. `packed` are the texts, if at hand."""
        rows: Iterable[int] = range(len(texts))
        if not (self.by_model or self.stock):
            rows = (
                row
                for row, kinds in kinds_by_row(packed or pack(texts)).items()
                if max(evidence_of(kinds, "\n" in texts[row])) >= SIGN
                and max(phrase_evidence(texts[row], partners[row])) >= SIGN
            )
        best = {row: max(self.remarks(texts[row], partners[row]), default=None) for row in rows}
        return {row: found[1] for row, found in best.items() if found and found[0] >= ENOUGH}

    def remarks(self, text: str, partner: str) -> Iterator[tuple[float, Fragment]]:
        """The fragments of a text that may be a model's words, each after the evidence that it is chatter."""
        for fragment in fragments_of(self._bare(text)):
            is_stock = fragment.key in self.stock
            if is_stock or fragment.place < HEAD:
                phrases = phrase_evidence(fragment.text, partner)[not fragment.rest]
                if is_stock or phrases >= SIGN or (self.by_model and (fragment.rest or phrases)):
                    punctuation = fragment.punctuation(partner)
                    is_set_off = not fragment.rest or punctuation * SET_OFF > len(fragment.text)
                    if is_stock or self.by_model or is_set_off:
                        gain = self.lengths.gain(fragment, partner)
                        yield gain + punctuation + phrases + STOCK * is_stock, fragment

    def _bare(self, text: str) -> str:
        """The text without its templates, at either end."""
        for _ in range(2 * bool(self.templates)):
            rests = (fragment.rest for fragment in fragments_of(text) if fragment.key in self.templates)
            text = min(rests, key=len, default=text)
        return text

    def _gain(self, uses: Uses) -> float:
        return fmean([self.lengths.gain(fragment, each) for each, fragment in islice(uses.items(), MAX_USES)])

    def _lengthens(self, uses: Uses) -> bool:
        return bool(_first(uses).rest) and self._gain(uses) >= max(CLEAR_GAIN, TOTAL_GAIN / len(uses))

    def _is_added(self, uses: Uses, usual: Mapping[int, float]) -> bool:
        """Whether a wording's partners have nothing for it: not its length, its punctuation or a word."""
        uses = dict(islice(uses.items(), MAX_USES))
        count, rests = len(uses), {fragment.rest for fragment in uses.values()}
        is_whole = not _first(uses).rest
        if count < MIN_USES if is_whole else 2 * len(rests) <= count:
            return False
        if (gain := self._gain(uses)) < MIN_MEAN_GAIN:
            return False
        if not is_whole:
            punctuation = fmean([fragment.punctuation(each) for each, fragment in uses.items()])
            if gain + punctuation + _phrases(uses) / 4 < max(MIN_MEAN, MIN_TOTAL / count):
                return False
        shared = ((word, round(share * count)) for word, share in _word_shares(list(uses)).items())
        return all(
            comb(count, n) * usual.get(word, 0) ** n > BY_CHANCE for word, n in shared if 2 * n >= count
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        lengths = Lengths(**{name: float(value) for name, value in stored["lengths"].items()})
        return cls(lengths, frozenset(stored["templates"]), frozenset(stored["stock"]), stored["by_model"])


def _recurring(texts: Sequence[str], partners: Sequence[str], rows: Iterable[int]) -> dict[int, Uses]:
    """The wordings of these rows that stand beside several partners, by their keys."""
    wordings: dict[int, Uses] = defaultdict(dict)
    for row in may_recur({row: texts[row].strip() for row in rows}):
        for fragment in fragments_of(texts[row]):
            wordings[fragment.key][partners[row]] = fragment
    return {key: uses for key, uses in wordings.items() if len(uses) > 1}


def _templates(texts: Sequence[str], partners: Sequence[str], is_source: bool) -> frozenset[int]:
    wordings, pairs = _recurring(texts, partners, range(len(texts))), len(set(partners))
    least = (MIN_PROMPT_SHARE if is_source else 0.5) * pairs
    common = {key: uses for key, uses in wordings.items() if len(uses) > least and _first(uses).rest}
    return frozenset(common if 2 * len(set().union(*common.values())) > pairs else ())


def _first(uses: Uses) -> Fragment:
    return next(iter(uses.values()))


def _phrases(uses: Uses) -> float:
    """The usual evidence in a wording's phrases. Where it keeps being added, it counts twice."""
    fragment = _first(uses)
    evidence = median(
        phrase_evidence(fragment.text, each)[not fragment.rest] for each in islice(uses, MAX_USES)
    )
    return 2 * evidence if fragment.rest else evidence


def _word_shares(texts: Sequence[str]) -> dict[int, float]:
    """The share of the texts that has each word, for the words that several have."""
    words = split_words(texts)
    keys, starts = (words.keys * (words.shapes != MARK)).tolist(), words.starts.tolist()
    counts = Counter(chain.from_iterable(set(keys[start:end]) for start, end in pairwise(starts)))
    return {word: count / len(texts) for word, count in counts.items() if word and count > 1}


def quote_chatter(source: str, target: str) -> str:
    """The chatter of a pair that is known to have some, if the pair alone shows where it is."""
    guard = SideChatter(by_model=True)
    evidence, fragment = max(
        (*guard.remarks(source, target), *guard.remarks(target, source)), default=(0, None)
    )
    return fragment.text.strip() if fragment and evidence >= ENOUGH / 2 else ""
