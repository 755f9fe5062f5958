"""`score` on many language pairs. Each goes through the steps of a run by itself, one after another."""

import dataclasses
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.commands.known_pairs import settings_for
from corpusscore.commands.resuming import OpenRun
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.language_pairs import Languages, group_directions
from corpusscore.corpus.splitting import LanguagePairCorpus, split_corpus
from corpusscore.errors import CorpusScoreError, DamagedFile, UsageError
from corpusscore.findings import Finding
from corpusscore.guards.overlap import HeldOutSentences, read_held_out
from corpusscore.guards.survey import explaining_unequal_lines
from corpusscore.noise.scorer import is_trained_model
from corpusscore.noise.stored import MIN_PAIRS, Fitted
from corpusscore.progress import say, showing_progress
from corpusscore.run import ownership
from corpusscore.run.manifest import Fit
from corpusscore.run.merging import PART_PAIRS, merge_parts
from corpusscore.run.signature import OTHER_MODEL, RunChanged, model_hashes
from corpusscore.run.workspace import Plan, Workspace
from corpusscore.text.display import counted, printable, shortened

# Within the unfinished work: that of each language pair, under its name.
_WORK = "language_pairs"
_LISTED_CHARACTERS = 300


class LanguagePairRun(OpenRun):
    """One language pair's share of a run, which the steps of `score` take for a run."""

    corpus: LanguagePairCorpus

    def __init__(
        self,
        whole: OpenRun,
        corpus: LanguagePairCorpus,
        trusted: Corpus | None,
        held_out: HeldOutSentences | None,
    ) -> None:
        self.job, self.out, self.client, self.hardware = whole.job, whole.out, whole.client, whole.hardware
        self.corpus, self.trusted, self.against = corpus, trusted, held_out or ()
        self.settings = settings_for(whole.settings, corpus.languages, whole.corpus.language_pairs)
        self.workspace = Workspace(whole.workspace.path / _WORK / corpus.languages.name)
        self._whole = whole

    @property
    def fitted_name(self) -> str:
        name = super().fitted_name
        return name if Path(name).is_absolute() else f"{name}/{self.corpus.languages.name}"

    @property
    def model_folders(self) -> list[Path]:
        return self._whole.model_folders

    def signature(self) -> dict[str, Any]:
        return {}  # the whole run's holds for it

    def resumable_plan(self) -> Plan | None:
        if (plan := self.workspace.plan()) is None:
            return None
        try:
            self._verify_fit(plan)
        except DamagedFile as error:
            say(f"{error} {self.corpus.languages.name} starts again, since its scores rest on that file.")
            return None
        if plan.self_tested and self.scorer.hashes() != model_hashes(plan.signature):
            if not self.job.overwrite:
                raise RunChanged(self.out, [OTHER_MODEL])
            del self.scorer
            return None
        return plan

    def clear(self) -> None:
        shutil.rmtree(self.workspace.run, ignore_errors=True)
        self.workspace.path.mkdir(parents=True)

    @contextmanager
    def withdrawing_on_error(self) -> Iterator[None]:
        try:
            yield
        except CorpusScoreError:
            if not any(
                Workspace(each).fitted.exists() or Workspace(each).parts() for each in self._all_work()
            ):
                ownership.withdraw(self.out)
            raise

    def _all_work(self) -> Iterator[Path]:
        return self.workspace.run.parent.glob("*")


def score_language_pairs(run: OpenRun, score: Callable[[OpenRun], Plan]) -> Plan:
    """Take each language pair through `score`, and leave the parts of the whole input in the workspace."""
    plan = run.resumable_plan()
    run.check_model_names()
    trusted = _split_trusted(run)
    held_out = read_held_out(run.job.against, run.corpus)
    with explaining_unequal_lines(run.corpus, run.hardware.workers):
        corpora = split_corpus(run.corpus, _language_pairs(run, trusted), _scratch(run))
    shares = [LanguagePairRun(run, each, _trusted_for(each.languages, trusted), held_out) for each in corpora]
    if trusted and not any(share.trusted for share in shares):
        raise UsageError("--trusted has none of the input's language pairs, by its names and columns.")
    if plan is None:
        findings = (*run.corpus.findings, *(held_out.findings if held_out else ()))
        plan = Plan(run.signature(), sum(corpus.pairs for corpus in corpora), PART_PAIRS, findings)
        run.clear()
        run.workspace.store_plan(plan)

    plans = []
    for number, share in enumerate(shares, 1):
        name, pairs = share.corpus.languages.name, share.corpus.pairs
        say(f"{name} ({number:,} of {len(shares):,}): {counted(pairs, 'pair')}.")
        with showing_progress(pairs >= MIN_PAIRS):
            plans.append(score(share))
    with run.workspace.timing("rank"):
        merge_parts([(share.corpus, share.workspace) for share in shares], run.workspace, _scratch(run))
    _add_up_seconds(run.workspace, shares)
    return _joined(plan, shares, plans)


def _language_pairs(run: OpenRun, trusted: Sequence[Corpus]) -> list[Languages]:
    """The pairs in the direction of what they are judged by. A checkpoint's two directions are apart."""
    pairs = list(run.corpus.language_pairs)
    if run.is_pretrained:
        return group_directions(
            (tags for pair in pairs for tags in pair.forward + pair.backward), directed=True
        )
    for at, pair in enumerate(pairs):
        model = settings_for(run.settings, pair, pairs).model
        if model and is_trained_model(Path(model)):
            fitted = Fitted.load(Path(model)).metadata
            pairs[at] = pair.facing(fitted.source_lang, fitted.target_lang)
        for corpus in trusted:
            pairs[at] = pairs[at].facing(corpus.source_lang, corpus.target_lang)
    return pairs


def _split_trusted(run: OpenRun) -> Sequence[Corpus]:
    if run.trusted and run.trusted.language_pairs:
        with explaining_unequal_lines(run.trusted, run.hardware.workers):
            return split_corpus(run.trusted, run.trusted.language_pairs, _scratch(run))
    return [run.trusted] if run.trusted else []


def _trusted_for(languages: Languages, trusted: Sequence[Corpus]) -> Corpus | None:
    return next((each for each in trusted if languages.runs_as(each.source_lang, each.target_lang)), None)


def _scratch(run: OpenRun) -> Path:
    """A new folder, which goes when the run's folder is unlocked."""
    return Path(mkdtemp(prefix=TEMPORARY_PREFIX, dir=run.out))


def _add_up_seconds(whole: Workspace, shares: Sequence[LanguagePairRun]) -> None:
    spent: Counter[str] = Counter()
    for share in shares:
        spent.update(share.workspace.seconds())
    for stage, seconds in spent.items():
        whole.add_seconds(stage, seconds - whole.seconds().get(stage, 0))


def _joined(plan: Plan, shares: Sequence[LanguagePairRun], plans: Sequence[Plan]) -> Plan:
    """The whole run's plan, with what was fitted and found for each language pair."""
    fits, findings = [], []
    too_small: dict[str, int] = {}
    for share, own in zip(shares, plans, strict=True):
        languages = share.corpus.languages
        findings += [share.corpus.own_finding(each) for each in own.findings if each.kind != "too_small"]
        if is_small := any(each.kind == "too_small" for each in own.findings):
            too_small[languages.name] = own.pairs
        fits.append(Fit(languages, share.fitted_name, model_hashes(own.signature), own.self_test, is_small))
    findings = [*_too_small(too_small, plan.pairs), *_fitted_on_themselves(shares), *findings]
    checks = [own.signature["hardware_check"] for own in plans if own.signature["hardware_check"] is not None]
    return dataclasses.replace(
        plan,
        signature={**plan.signature, "hardware_check": max(checks, default=None)},
        findings=(*plan.findings, *findings),
        self_test=_mean_self_test(plans),
        fits=tuple(fits),
    )


def _too_small(pairs: Mapping[str, int], whole: int) -> list[Finding]:
    listed = shortened(
        ", ".join(f"{name} ({counted(n, 'pair')})" for name, n in pairs.items()), _LISTED_CHARACTERS
    )
    message = (
        f"Too small to learn from: {listed}. A language pair needs {MIN_PAIRS} distinct usable pairs. With "
        "fewer, only the guards flag, and the order of the rest is a rough guide. Add a larger corpus in the "
        "same languages, to the input or as --trusted."
    )
    details = {"language_pairs": dict(pairs), "floor": MIN_PAIRS, "input_share": sum(pairs.values()) / whole}
    return [Finding("too_small", message, details)] if pairs else []


def _fitted_on_themselves(shares: Sequence[LanguagePairRun]) -> list[Finding]:
    """A finding on the language pairs that `--trusted` or `--model` has nothing for."""
    job = shares[0].job
    names = [share.corpus.languages.name for share in shares if job.trusted and not share.trusted]
    if not job.trusted and job.settings.model:
        names = [share.corpus.languages.name for share in shares if not share.settings.model]
    listed = printable(shortened(", ".join(names), _LISTED_CHARACTERS))
    message = f"{'--trusted' if job.trusted else '--model'} lacks {listed}. There the input judged itself."
    return [Finding("own_fit", message, {"language_pairs": names})] if names else []


def _mean_self_test(plans: Sequence[Plan]) -> dict[str, float]:
    """The share caught of each kind of probe, with each language pair weighed by its size."""
    caught: dict[str, float] = {}
    pairs: Counter[str] = Counter()
    for plan in plans:
        for kind, share in plan.self_test.items():
            caught[kind] = caught.get(kind, 0) + share * plan.pairs
            pairs[kind] += plan.pairs
    return {kind: total / pairs[kind] for kind, total in caught.items()}
