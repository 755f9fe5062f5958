"""The self-test: what the ranking is worth on one corpus, and the findings that go with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.pieces import rows_to_divide
from corpusscore.findings import Finding
from corpusscore.guards.profile import Profile
from corpusscore.guards.survey import Guards
from corpusscore.io.chunk import Chunk
from corpusscore.io.languages import primary
from corpusscore.model.inference.findings import count_unreadable, nonfinite_findings, unreadable_findings
from corpusscore.model.inference.pairs import PairScores
from corpusscore.rank.cut import BETTER_CUT
from corpusscore.rank.damage import PAIR_PROBES, SENTENCE_PROBES, Damage, damaged
from corpusscore.rank.judge import ScoredChunk
from corpusscore.rank.models import Models
from corpusscore.rank.sample import Sample
from corpusscore.rank.scorer import NoiseScorer
from corpusscore.rank.stored import MIN_PAIRS, Metadata
from corpusscore.rank.subpopulations import find_minority
from corpusscore.rank.verdicts import Verdicts
from corpusscore.run_files import SIDES
from corpusscore.text.display import counted

# Pairs to score first, and probes of each kind to make from those that pass, by what scoring costs.
TESTED_PAIRS, PROBES = 600, 120
COSTLY_TESTED_PAIRS, COSTLY_PROBES = 120, 30
# A share of fewer pairs than this is not worth printing.
MIN_PROBES = 20
# Long records are tested up to this many characters a side, or more if that leaves too few of them.
RECORD_CHARACTERS, MAX_RECORD_CHARACTERS, FEWEST_RECORDS = 100_000, 400_000, 25
# Medians stand for good pairs only while most pairs are good.
NOISY_SHARE = 0.4
# Below this share of misaligned probes caught, too little was learnt for a pair that passes to be trusted.
WEAK_RECALL = 0.5
# So many spreads from the model's norm, the typical sentence is not in the model's language.
FOREIGN_SPREADS = 3.5
# Nats a letter by which a side fits its own side better than the other. Two close languages get 0.3 or more.
SAME_LANGUAGE = 0.15
# A stored cut that is this far from the corpus's own, in log odds, is worth a word.
NOTABLE_SHIFT = 0.5


@dataclass(frozen=True)
class SelfTest:
    findings: tuple[Finding, ...]
    caught: Mapping[str, float]  # for each kind of probe, the share that is flagged


class _Probe(NamedTuple):
    """A pair with a planted fault."""

    kind: str
    row: int  # of its original
    pair: tuple[str, str]


def run_self_test(scorer: NoiseScorer, sample: Sample, profile: Profile, has_stored_cut: bool) -> SelfTest:
    """Score the sample's first pairs, damage those that pass, and see what the cut catches.

    `has_stored_cut` says that the scorer came from `train`, and so has the cut of another corpus.
    """
    fitted, costly = scorer.fitted, scorer.is_costly
    first = sample.first(COSTLY_TESTED_PAIRS if costly else TESTED_PAIRS)
    scored = scorer.score_sample(first)
    findings = _model_findings(scorer.models, first, scored.losses.scores)
    if fitted.is_too_small:
        return SelfTest((*findings, _too_small(fitted.metadata.pairs)), {})

    passed = np.flatnonzero(~scored.verdicts.flagged)
    # A model would recognise the intact side of a pair that it trained on, so the others go first.
    trained = fitted.was_trained_on(first.pairs)[passed]
    good = first.select(passed[np.argsort(trained, kind="stable")].tolist())
    size = min(COSTLY_PROBES if costly else PROBES, max(int((~trained).sum()), 2 * MIN_PROBES), len(good))
    records = sample.records and sample.records.select(rows_to_divide(*sample.records.pairs))
    # Where the pairs are pieces of records, a fault in one by itself says only whether the corpus was learnt.
    is_of_records = 2 * len(records or ()) > len(sample.records or ())
    guards = Guards((sample.source_lang, sample.target_lang), profile)
    damages = {"misaligned": PAIR_PROBES["misaligned"]} if is_of_records else PAIR_PROBES
    caught = _caught_in_pairs(scorer, good.first(size), damages, guards) if size >= MIN_PROBES else {}
    caught |= _caught_in_records(scorer, records, guards) if records else {}
    foreign = _other_languages(fitted.metadata, sample, scored)
    findings += foreign or _one_language(scored) or _too_noisy(scored.verdicts, caught)
    if has_stored_cut and not (foreign or scorer.lessons):
        findings += _better_cut(fitted.metadata, scored)
    if not fitted.metadata.group_by:
        findings += find_minority(sample)
    return SelfTest(tuple(findings), caught)


def _caught_in_pairs(
    scorer: NoiseScorer, good: Sample, damages: Mapping[str, Damage], guards: Guards
) -> dict[str, float]:
    """The share flagged of each kind of probe. Each pair is damaged in every way, on alternate sides."""
    chance, pairs = Random(0), list(zip(*good.pairs, strict=True))
    probes = [
        _Probe(kind, row, probe)
        for kind, damage in damages.items()
        for row, pair in enumerate(pairs)
        if (probe := damaged(damage, pair, pairs[row - 1], row % 2, chance)) != pair
    ]
    chunk, originals = _chunk_of(scorer, good, probes), good.select([probe.row for probe in probes]).pairs
    return _shares(
        probes, scorer.score_chunk(chunk, guards.on_pairs(chunk).faults, originals).verdicts.flagged
    )


def _caught_in_records(scorer: NoiseScorer, records: Sample, guards: Guards) -> dict[str, float]:
    """The same for long records, in each of which one sentence is damaged."""
    sizes = np.cumsum(list(map(len, records.sources))) * (PROBES / COSTLY_PROBES if scorer.is_costly else 1)
    usual, most = sizes.searchsorted([RECORD_CHARACTERS, MAX_RECORD_CHARACTERS])
    records = records.first(min(max(usual, FEWEST_RECORDS), most, PROBES))
    if len(records) < MIN_PROBES:
        return {}
    probes = [_Probe("", row, pair) for row, pair in enumerate(zip(*records.pairs, strict=True))]
    chunk = _chunk_of(scorer, records, probes)
    if not (pieces := scorer.divider.divide(chunk, guards.on_pairs(chunk).faults, guards).pieces):
        return {}
    chance, links = Random(0), pieces.links()
    sentences = list(zip(*links.texts(records.pairs), strict=True))
    for row in np.unique(links.rows).tolist():
        for kind, damage in SENTENCE_PROBES.items():
            at, side = chance.choice(np.flatnonzero(links.rows == row).tolist()), row % 2
            texts = damaged(damage, sentences[at], chance.choice(sentences), side, chance)
            source, target = (
                whole[:start] + text + whole[end:]
                for whole, text, (start, end) in zip(probes[row].pair, texts, links.spans[at], strict=True)
            )
            probes.append(_Probe(kind, row, (source, target)))
    # In one call with their originals, the pieces that they share go through the models once.
    chunk = _chunk_of(scorer, records, probes)
    flagged = scorer.score_records(chunk, guards.on_pairs(chunk).faults, guards)["flagged"].to_numpy()
    of_good = [at for at, probe in enumerate(probes) if probe.kind and not flagged[probe.row]]
    return _shares([probes[at] for at in of_good], flagged[of_good])


def _chunk_of(scorer: NoiseScorer, sample: Sample, probes: Sequence[_Probe]) -> Chunk:
    """The probes, each in the group of its original."""
    column, groups = scorer.fitted.metadata.group_by, sample.select([probe.row for probe in probes]).groups
    sources, targets = ([probe.pair[side] for probe in probes] for side in range(2))
    return Chunk(1, sources, targets, meta={column: groups} if column and groups else {})


def _shares(probes: Sequence[_Probe], flagged: NDArray[np.bool_]) -> dict[str, float]:
    kinds = np.array([probe.kind for probe in probes])
    counts = Counter(kinds.tolist())
    return {kind: float(flagged[kinds == kind].mean()) for kind in counts if counts[kind] >= MIN_PROBES}


def _model_findings(models: Models, sample: Sample, scores: PairScores) -> list[Finding]:
    """What is wrong with the models themselves, by their weights and by these scores."""
    tokenizer, overflow = models.forward.tokenizer, int(scores.overflow.sum())
    return [
        *unreadable_findings(len(sample), count_unreadable(tokenizer, tokenizer.encode(*sample.pairs))),
        *models.findings(),
        *nonfinite_findings(
            len(sample), int(scores.nonfinite.sum()), overflow, models.engine.hardware.precision
        ),
    ]


def _too_small(pairs: int) -> Finding:
    message = (
        f"There is too little to learn from: {counted(pairs, 'distinct usable pair')}, of the {MIN_PAIRS} "
        "needed. Only the guards flag, and the order of the rest is a rough guide. To judge these pairs, "
        "give a larger corpus in the same languages as --trusted, or a --model from `corpusscore train`."
    )
    return Finding("too_small", message, {"pairs": pairs, "floor": MIN_PAIRS})


def _too_noisy(verdicts: Verdicts, self_test: Mapping[str, float]) -> list[Finding]:
    if len(verdicts.flagged) < MIN_PROBES:
        return []
    remedy = "Fit on a clean corpus in the same languages with --trusted."
    share, recall = float(verdicts.flagged.mean()), self_test.get("misaligned", 1.0)
    if share >= NOISY_SHARE:
        cause = (
            f"About {share:.0%} of the sampled pairs look like noise. A corpus so noisy is a poor measure of "
            "itself, so expect noise among the pairs that pass."
        )
    elif recall < WEAK_RECALL:
        cause = (
            f"The cut catches only {recall:.0%} of misaligned probes: the corpus is too small or too noisy "
            "to learn its translations from, so expect noise among the pairs that pass."
        )
    else:
        return []
    return [Finding("too_noisy", f"{cause} {remedy}", {"flagged_share": share})]


def _one_language(scored: ScoredChunk) -> list[Finding]:
    """A finding if the letters of neither side tell it from the other, as in a corpus of paraphrases."""
    usual = np.concatenate([scored.baselines[f"{side}_language"].centre for side in SIDES])
    if not len(usual) or usual.mean() > SAME_LANGUAGE:
        return []
    message = (
        "Both sides are in one language, or the corpus runs in both directions. The cut is made for "
        "translations and does not apply to paraphrases, corrections or simplifications, many of which it "
        "flags. Use the order as a guide, and choose a cut by reading."
    )
    return [Finding("one_language", message)]


def _better_cut(stored: Metadata, scored: ScoredChunk) -> list[Finding]:
    """A finding if this corpus calls for another cut than the one that is stored with the model."""
    has_loss = scored.losses.scores.scored
    shift = scored.offset(stored.pairs) - stored.offset
    if has_loss.sum() < MIN_PROBES or abs(shift) < NOTABLE_SHIFT:
        return []
    score = min(max(round(float(1 / (1 + np.exp(shift))), 2), 0.01), 0.99)
    message = (
        f"This corpus looks {'noisier' if shift > 0 else 'cleaner'} than the one that the model was "
        f"trained on, whose cut applies. A better cut for it: export with --max-score {score}."
    )
    return [Finding(BETTER_CUT, message, {"max_score": score, "shift": round(shift, 3)})]


def _other_languages(metadata: Metadata, sample: Sample, scored: ScoredChunk) -> list[Finding]:
    """A finding for each side that is not in the model's language, by its name or by the look of its text."""
    findings = []
    names = (sample.source_lang, sample.target_lang), (metadata.source_lang, metadata.target_lang)
    for side, given, known in zip(SIDES, *names, strict=True):
        signal = f"{side}_spelling"
        z = (scored.signals[signal] - scored.baselines[signal].centre) / scored.baselines[signal].spread
        z = z[~np.isnan(z)]
        if len(z) >= MIN_PROBES and np.median(z) > FOREIGN_SPREADS:
            cause = f"The {side}s do not look like the model's {side}s{f' ({known})' if known else ''}."
        elif given and known and primary(given) != primary(known):
            cause = f"The {side} language is given as {given}, and the model's is {known}."
        else:
            continue
        remedy = (
            "Expect good pairs to be flagged. Use a model of these languages, in this direction, or none."
        )
        findings.append(Finding("model_languages", f"{cause} {remedy}", {"side": side}))
    return findings
