"""The language pairs of a job, each a task of its own, and what their outcomes say of the whole input."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corpusscore import run_files
from corpusscore.commands.known_pairs import settings_for
from corpusscore.commands.model_input import with_wording
from corpusscore.commands.options import ScoreOptions
from corpusscore.errors import UsageError
from corpusscore.executors.executor import Executor
from corpusscore.findings import Finding
from corpusscore.guards.overlap import HeldOutSentences
from corpusscore.guards.profile import Profile
from corpusscore.guards.survey import Guards, profile_of, shard_input
from corpusscore.guards.unscorable import MAX_WORDS
from corpusscore.io.corpus import Corpus
from corpusscore.io.language_pairs import Languages, group_directions
from corpusscore.io.shards import Partition
from corpusscore.rank.scorer import is_trained_model
from corpusscore.rank.stored import MIN_PAIRS, Fitted, models_within
from corpusscore.settings import Settings
from corpusscore.store.manifest import Fit
from corpusscore.store.workspace import Tested
from corpusscore.text.display import counted, printable, shortened

_LISTED_CHARACTERS = 300


def is_pretrained(settings: Settings) -> bool:
    """Whether `--model` is a checkpoint, and nothing from `train`."""
    if settings.model is None:
        return False
    model = Path(settings.model)
    return not (model.is_absolute() and (is_trained_model(model) or models_within(model)))


def needs_fit(settings: Settings) -> bool:
    """Whether a run fits a scorer of its own."""
    return settings.model is None or is_pretrained(settings)


def fitted_name(settings: Settings) -> str:
    """Where the scorer's files are: a name within the run, or the full path of a folder from `train`."""
    return run_files.STATISTICS if is_pretrained(settings) else settings.model or run_files.MODEL


@dataclass(frozen=True)
class Task:
    """The pairs of one language pair, with what is to judge them."""

    partition: Partition
    settings: Settings
    trusted: Partition | None = None
    held_out: HeldOutSentences | None = None
    known: Path | None = None  # a scorer that is fitted already: by `train`, or by the run that is updated

    @property
    def name(self) -> str:
        return self.partition.languages.name

    @property
    def fitted_name(self) -> str:
        """As `fitted_name`. Each of many language pairs has a folder within the run's."""
        is_apart = self.partition.corpus.language_pairs and needs_fit(self.settings)
        return f"{fitted_name(self.settings)}/{self.name}" if is_apart else fitted_name(self.settings)

    def guards(self, executor: Executor) -> Guards:
        """What is usual comes from a model from `train`, the trusted corpus, or else the pairs themselves."""
        known = profile_of(self.trusted, executor) if self.trusted else None
        known = Profile.load(self.known) if self.known else known
        profile = profile_of(self.partition, executor, known)
        return Guards(self.partition.tags, profile, self.held_out, self.max_words)

    @property
    def max_words(self) -> int:
        """`--max-length` counts words, as in `check`, unless there is a checkpoint to count its tokens."""
        limit = self.settings.max_length or MAX_WORDS
        return max(limit, MAX_WORDS) if is_pretrained(self.settings) else limit


@dataclass(frozen=True)
class Outcome:
    """What came of a task, beside its scores."""

    task: Task
    findings: tuple[Finding, ...]
    tested: Tested
    route: str  # the kernels that its model ran on

    @property
    def fit(self) -> Fit:
        task, is_small = self.task, any(finding.kind == "too_small" for finding in self.findings)
        return Fit(
            task.partition.languages, task.fitted_name, self.tested.hashes, self.tested.caught, is_small
        )


def make_tasks(
    corpus: Corpus,
    settings: Settings,
    scratch: Path,
    workers: int,
    trusted: Corpus | None = None,
    held_out: HeldOutSentences | None = None,
    shard_pairs: int | None = None,
) -> list[Task]:
    """Parse the corpora into shards within `scratch`, and give a task for each language pair."""
    clean = _shard_trusted(trusted, corpus, scratch, workers) if trusted else []
    pairs = directed_pairs(corpus.language_pairs, settings, clean)
    partitions = shard_input(
        corpus, scratch, workers, language_pairs=pairs, shard_pairs=shard_pairs, with_rest=bool(held_out)
    )
    tasks = []
    for partition in partitions:
        own, languages = settings, partition.languages
        if pairs:
            own = with_wording(
                settings_for(own, languages, corpus.language_pairs), corpus.findings, partition.tags
            )
        trusted_pairs = next((each for each in clean if not pairs or languages.runs_as(*each.tags)), None)
        tasks.append(
            Task(partition, own, trusted_pairs, held_out, None if needs_fit(own) else Path(str(own.model)))
        )
    if clean and not any(task.trusted for task in tasks):
        raise UsageError("--trusted has none of the input's language pairs, by its names and columns.")
    return tasks


def _shard_trusted(trusted: Corpus, corpus: Corpus, scratch: Path, workers: int) -> list[Partition]:
    """The trusted partitions. For a corpus of one language pair, only that one, and in its direction."""
    if corpus.language_pairs or not trusted.language_pairs:
        return shard_input(trusted, scratch, workers)
    tags = corpus.source_lang, corpus.target_lang
    pairs = [pair.facing(*tags) for pair in trusted.language_pairs]
    for partition in shard_input(trusted, scratch, workers, language_pairs=pairs):
        if partition.languages.runs_as(*tags):
            return [partition]
    raise UsageError(
        f"{trusted.name} has many language pairs, and none is known to be that of {corpus.name}. "
        "Name it with --source-lang and --target-lang."
    )


def directed_pairs(
    pairs: Sequence[Languages], settings: Settings, trusted: Sequence[Partition]
) -> list[Languages]:
    """The pairs in the direction of what they are judged by. A checkpoint's two directions are apart."""
    if is_pretrained(settings):
        return group_directions(
            (tags for pair in pairs for tags in pair.forward + pair.backward), directed=True
        )
    directed = []
    for pair in pairs:
        if model := settings_for(settings, pair, pairs).model:
            fitted = Fitted.load(Path(model)).metadata
            pair = pair.facing(fitted.source_lang, fitted.target_lang)
        for partition in trusted:
            pair = pair.facing(*partition.tags)
        directed.append(pair)
    return directed


def findings_of(job: ScoreOptions, outcomes: Sequence[Outcome]) -> list[Finding]:
    """The outcomes' findings, as those on the whole input."""
    if not any(each.task.partition.corpus.language_pairs for each in outcomes):
        return [finding for each in outcomes for finding in each.findings]
    small = {each.task.name: each.task.partition.pairs for each in outcomes if each.fit.too_small}
    return [
        *_too_small(small, outcomes[0].task.partition.pairs_in_input),
        *_fitted_on_themselves(job, [each.task for each in outcomes]),
        *(
            each.task.partition.finding_on_input(finding)
            for each in outcomes
            for finding in each.findings
            if finding.kind != "too_small"
        ),
    ]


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


def _fitted_on_themselves(job: ScoreOptions, tasks: Sequence[Task]) -> list[Finding]:
    """A finding on the language pairs that `--trusted` or `--model` has nothing for."""
    names = [task.name for task in tasks if job.trusted and not task.trusted]
    if not job.trusted and job.settings.model:
        names = [task.name for task in tasks if not task.settings.model]
    listed = printable(shortened(", ".join(names), _LISTED_CHARACTERS))
    message = f"{'--trusted' if job.trusted else '--model'} lacks {listed}. There the input judged itself."
    return [Finding("own_fit", message, {"language_pairs": names})] if names else []


def mean_self_test(tests: Iterable[tuple[Mapping[str, float], int]]) -> dict[str, float]:
    """The share caught of each kind of probe, over self-tests that each speak for so many pairs."""
    caught: dict[str, float] = {}
    pairs: Counter[str] = Counter()
    for shares, size in tests:
        for kind, share in shares.items():
            caught[kind] = caught.get(kind, 0) + share * size
            pairs[kind] += size
    return {kind: total / pairs[kind] for kind, total in caught.items() if pairs[kind]}
