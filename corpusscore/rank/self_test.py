"""The self-test: what the ranking is worth on one corpus, and the findings that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from corpusscore.findings import Finding
from corpusscore.io.languages import primary
from corpusscore.model.inference.findings import count_unreadable, nonfinite_findings, unreadable_findings
from corpusscore.model.inference.pairs import PairScores
from corpusscore.rank.cut import BETTER_CUT
from corpusscore.rank.damage import DAMAGES, damaged
from corpusscore.rank.judge import ScoredChunk
from corpusscore.rank.models import Models
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.sample import Sample
from corpusscore.rank.scorer import NoiseScorer
from corpusscore.rank.signals.texts import SIDES
from corpusscore.rank.stored import MIN_PAIRS, Metadata
from corpusscore.rank.subpopulations import find_minority
from corpusscore.rank.verdicts import Verdicts
from corpusscore.settings import RECOMMENDED_ENCODER
from corpusscore.text.display import counted

# Pairs to score first, and probes of each kind to make from those that pass, by what scoring costs.
TESTED_PAIRS, PROBES = 600, 120
COSTLY_TESTED_PAIRS, COSTLY_PROBES = 120, 30
# A share of fewer pairs than this is not worth printing.
MIN_PROBES = 20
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


def run_self_test(scorer: NoiseScorer, sample: Sample, has_stored_cut: bool) -> SelfTest:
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
    caught = _caught_probes(scorer, good.first(size)) if size >= MIN_PROBES else {}
    foreign = _other_languages(fitted.metadata, sample, scored)
    findings += foreign or _one_language(scored) or _too_noisy(scored.verdicts, caught)
    if has_stored_cut and not (foreign or scorer.lessons):
        findings += _better_cut(fitted.metadata.offset, scored)
    if not fitted.metadata.group_by:
        findings += find_minority(sample)
    return SelfTest(tuple(findings), caught)


def _caught_probes(scorer: NoiseScorer, good: Sample) -> dict[str, float]:
    """The share flagged of each kind of probe. Each pair is damaged in every way, on alternate sides."""
    chance, pairs = Random(0), list(zip(good.sources, good.targets, strict=True))
    probes = []
    for kind, damage in DAMAGES.items():
        for row, pair in enumerate(pairs):
            probe = damaged(damage, pair, pairs[row - 1], row % 2, chance)
            if probe != pair:
                probes.append((kind, row, probe))
    originals = good.select([row for _, row, _ in probes])
    sources, targets = ([probe[side] for _, _, probe in probes] for side in range(2))
    flagged = scorer.score_sample(
        replace(originals, sources=sources, targets=targets), originals.pairs
    ).verdicts.flagged
    kinds = np.array([kind for kind, _, _ in probes])
    return {
        kind: float(flagged[kinds == kind].mean()) for kind in DAMAGES if (kinds == kind).sum() >= MIN_PROBES
    }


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
        "give a larger corpus in the same languages as --trusted, "
        f"or a --model from `corpusscore train`, or add --encoder {RECOMMENDED_ENCODER}."
    )
    return Finding("too_small", message, {"pairs": pairs, "floor": MIN_PAIRS})


def _too_noisy(verdicts: Verdicts, self_test: Mapping[str, float]) -> list[Finding]:
    if len(verdicts.flagged) < MIN_PROBES:
        return []
    remedy = (
        f"Fit on a clean corpus in the same languages with --trusted, or add --encoder {RECOMMENDED_ENCODER}."
    )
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


def _better_cut(stored_offset: float, scored: ScoredChunk) -> list[Finding]:
    """A finding if this corpus calls for another cut than the one that is stored with the model."""
    has_loss = scored.losses.scores.scored
    shift = scored.odds.offset(shipped_weights(), has_loss) - stored_offset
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
