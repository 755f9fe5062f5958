"""The options of every command. A class's docstring is the command's summary and epilogue in --help.

They stand apart from the commands' steps, which import numpy or torch, so that --help and a mistake in an
option are answered at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from corpusscore import run_files
from corpusscore.arguments import as_path, several
from corpusscore.errors import UsageError
from corpusscore.export.criteria import Criteria
from corpusscore.hardware import CPU_BATCH_TOKENS, CUDA_BATCH_TOKENS, PRECISIONS, Hardware, resolve_hardware
from corpusscore.io import listing
from corpusscore.io.options import InputOptions
from corpusscore.options import REQUIRED, Options, Spelling, option, option_name, part, repeated, switch
from corpusscore.reasons import REASONS
from corpusscore.settings import Settings, read_config

_MODEL = ("model", "source_prefix", "prompt", "tokenizer", "max_length")
_FITTING = ("max_length", "preset", "seed", "sample_pairs", "group_by", "encoder")
_ESCAPE_FORMULAS = "in CSV and TSV, put an apostrophe before each cell that a spreadsheet would run"


def _corpus(required: bool = True) -> Any:
    return repeated(
        "two line-aligned files, one file that holds both sides, a folder or list of corpora, or - for "
        "standard input",
        "CORPUS",
        only="command line",
        positional=True,
        required=required,
    )


def _against() -> Any:
    meaning = "test sets: a record that holds one of their sentences has the reason test_overlap"
    return repeated(meaning, "FILE", separator=" ")


def _progress() -> Any:
    return option("show progress and messages on standard error", default=True, only="Python")


@dataclass(frozen=True)
class HardwareRequest(Options):
    """The hardware options as given, with `auto` not yet resolved."""

    device: str = option(
        "auto, cpu, cuda, or a list such as cuda:0,cuda:1", default="auto", heading="hardware", prepare=str
    )
    precision: str = option(
        "auto is bf16 on a GPU (fp16 on older cards) and on a CPU with AMX, and fp32 elsewhere",
        default="auto",
        choices=("auto", *PRECISIONS),
    )
    workers: int | None = option("the CPU cores to use (default: all that the process was given)", "N")
    batch_tokens: int | None = option(
        f"source and target tokens in a batch (default: {CPU_BATCH_TOKENS} on a CPU, "
        f"{CUDA_BATCH_TOKENS} on a GPU)",
        "TOKENS",
    )

    def resolve(self) -> Hardware:
        return resolve_hardware(self.device, self.precision, self.workers, self.batch_tokens)


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(Options):
    """A corpus, as the command line and the Python functions each take it."""

    corpus: tuple[Any, ...] = _corpus()
    source: Any = option(
        "a file that holds both sides, a folder or list of corpora, a DataFrame or a Dataset. With --target, "
        "the source side: a file, or a list of sentences",
        only="Python",
    )
    target: Any = option("the target side, in the same form as --source", only="Python")

    @property
    def inputs(self) -> tuple[Any, ...]:
        """Both sides, or the one input that holds both."""
        return self.corpus or ((self.source,) if self.target is None else (self.source, self.target))


@dataclass(frozen=True, kw_only=True)
class TrainOptions(CorpusOptions):
    """Fit a reference model for reuse."""

    corpus: tuple[Any, ...] = _corpus(required=False)
    out: Path = option("the folder to write the model to", "MODEL", REQUIRED, short="-o")
    overwrite: bool = switch("replace what corpusscore wrote in --out before, and nothing else")
    config: Path | None = option(
        "a YAML file of settings, over which options win. Without a corpus, those that it lists are read",
        "FILE",
    )
    reading: InputOptions = part(InputOptions)
    settings: Settings = part(Settings, *_FITTING)
    hardware: HardwareRequest = part(HardwareRequest)
    progress: bool = _progress()

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any], spell: Spelling = str) -> Self:
        """The options that are given, and for the others the config file's values."""
        config = given.get("config")
        stored = {} if config is None else read_config(as_path(config), ScoreOptions.names())
        stored = {name: value for name, value in stored.items() if not several(given.get(name))}
        return super().from_keywords({**given, **stored}, spell)

    def __post_init__(self) -> None:
        for name in ("reverse_model", "source_prefix", "prompt", "tokenizer"):
            if getattr(self.settings, name) and self.settings.model is None:
                raise UsageError(f"{option_name(name)} goes with a pretrained model. Add --model.")
        if not (self._has_corpus or (self.config and self.config.suffix.lower() in listing.SUFFIXES)):
            raise UsageError(
                "give a corpus, or a --config file that ends in .yaml and lists some under `corpora:`."
            )

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The corpus that was given, or else the config file, for the corpora that it lists."""
        return super().inputs if self._has_corpus else (self.config,)

    @property
    def _has_corpus(self) -> bool:
        return any(each is not None for each in super().inputs)


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(TrainOptions):
    """Rank a corpus's pairs, worst first."""

    out: Path | None = option(  # type: ignore[assignment]
        "the run folder. An unfinished run there is resumed, and a finished one of the same input and "
        "settings is left as it is",
        "RUN",
        short="-o",
        required=True,
    )
    update: bool = switch(
        "bring a finished run of a folder or a list up to date: score the corpora that are new, and drop "
        "those that are gone. The others keep their scores and numbers"
    )
    settings: Settings = part(Settings)
    against: tuple[Path, ...] = _against()
    mend: bool = switch(
        "first realign the sides as `repair` does, and mend the text as `check --fix` does. The run keeps "
        "the mended copy, in which every line stays, and exports are made from that",
        heading="mending",
    )
    trusted: tuple[Any, ...] = repeated(
        "fit on this clean corpus, and judge the other by it; for a corpus that is mostly noise",
        "CORPUS",
        heading="fitting",
        separator=" ",
        unset=True,
        prepare=lambda given: given if isinstance(given, tuple | list) and len(given) <= 2 else [given],
    )
    scheduler: Any = option("score on the Dask cluster at this address", "ADDRESS", heading="hardware")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update and (self.overwrite or not self.out):
            raise UsageError("--update needs --out, and does not go with --overwrite.")


def _gates(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{reason}:{share}" for reason, share in given.items()]
    return list(map(str, several(given)))


@dataclass(frozen=True, kw_only=True)
class CheckOptions(CorpusOptions):
    """Run the guards alone, without a model.

    Exits with 1 for unequal line counts, a shift, a line separator, or an empty, undecodable or malformed
    pair, and for any pair that your training set-up cannot take.
    """

    json: bool = switch("print pairs, counts and findings as JSON", only="command line")
    against: tuple[Path, ...] = _against()
    fail_on: tuple[str, ...] = repeated(
        "also fail for this reason, as in test_overlap or duplicate:5%; a share relaxes a default gate, as "
        "in empty:0.001",
        "REASON[:SHARE]",
        separator=",",
        prepare=_gates,
    )
    to: tuple[Path, ...] = repeated(
        "write the pairs that pass; the paths' number and suffixes choose the format",
        "OUT",
        heading="output",
        separator=" ",
    )
    keep: tuple[str, ...] = repeated("forgive this reason, and no other of a pair", "REASON", separator=",")
    drop: tuple[str, ...] = repeated(
        "also leave out the pairs with this reason, such as duplicate", "REASON", separator=","
    )
    fix: bool = switch(
        "mend mojibake, character references, control characters, Unicode composition and decoration before "
        "judging; --to writes the mended text and a log, and without it examples are shown"
    )
    escape_formulas: bool = switch(_ESCAPE_FORMULAS)
    overwrite: bool = switch("replace the files at --to")
    tokenizer: tuple[Path, ...] = repeated(
        "the SentencePiece model that you train with, or the source's and the target's",
        "SPM",
        heading="your training set-up",
        separator=" ",
    )
    max_length: int | None = option(
        "the most words on a side, or with --tokenizer the most tokens, the end token included. A longer "
        "side makes a pair too_long (default: 100,000 words, or 512 tokens)",
        "N",
    )
    vocab_size: int | None = option("the rows of your model's embedding", "V")
    reading: InputOptions = part(InputOptions)
    hardware: HardwareRequest = part(HardwareRequest, "workers")
    progress: bool = _progress()


@dataclass(frozen=True, kw_only=True)
class RepairOptions(CorpusOptions):
    """Realign files that have slipped out of step.

    It takes one corpus. Beside fixed.en and fixed.de it writes fixed.unpaired.en and fixed.unpaired.de, with
    the lines that found no sure partner, and fixed.log.tsv, with the input lines of every pair. If too few
    lines find a partner, it writes nothing and exits with 2.
    """

    to: tuple[Path, ...] = repeated(
        "two paths for line-aligned files, or one whose suffix chooses the format",
        "OUT",
        REQUIRED,
        separator=" ",
    )
    overwrite: bool = switch("replace the files at --to, and their side files")
    reading: InputOptions = part(InputOptions)
    hardware: HardwareRequest = part(HardwareRequest, "workers")
    progress: bool = _progress()


@dataclass(frozen=True)
class RunOptions(Options):
    """A run, as the command line takes it. In Python these commands are methods of the run."""

    run: Path = option(
        "a folder that `corpusscore score` wrote",
        "RUN",
        Path(),
        only="command line",
        positional=True,
        required=True,
    )


@dataclass(frozen=True)
class ShowOptions(RunOptions):
    """Print a run's summary and worst pairs."""

    top: int = option("how many pairs", "N", 10, minimum=0)
    shade: str = option(
        "shade the words that the other side has nothing for, or each token by its loss",
        default="words",
        choices=("words", "loss"),
    )
    reason: str | None = option(
        f"only the pairs with this reason: {', '.join(REASONS)}", "R", choices=REASONS
    )
    line: int | None = option("explain one pair, and show its neighbours", "N", minimum=0)
    search: str | None = option("only the pairs that hold this text, in any case", "TEXT")
    lines: str | None = option("every pair of a range such as 120-140, in order and whole", "RANGE")

    def __post_init__(self) -> None:
        if self.line is not None and (self.reason or self.search or self.lines):
            raise UsageError("--line explains one pair, and takes no --reason, --search or --lines.")


@dataclass(frozen=True)
class LearnOptions(RunOptions):
    """Fit a run's ranking to the pairs that you have marked.

    No model runs. From then on the table, the views and the exports follow the new ranking.
    """

    use: tuple[str, ...] = repeated(
        "also weigh this column of the input, such as a CometKiwi or Bicleaner score", "COLUMN"
    )
    decisions: tuple[Path, ...] = repeated(
        "decisions saved from the report, which are added to the run's decisions.tsv first", "FILE"
    )
    undo: bool = switch("restore the first ranking; the decisions stay")
    into_model: bool = switch(
        "also change the folder that the run was given as --model; the run's own model always follows"
    )

    def __post_init__(self) -> None:
        if self.undo and (self.use or self.decisions):
            raise UsageError("--undo restores the first ranking, and takes neither --use nor --decisions.")


@dataclass(frozen=True)
class ExportOptions(RunOptions):
    """Write the filtered dataset."""

    outputs: tuple[Path, ...] = repeated(
        "two line-aligned files; one in the input's format or .tsv, .csv, .jsonl, .parquet or .tmx; or for a "
        "folder, a new folder",
        "OUT",
        positional=True,
    )
    sentences: bool = switch(
        "write the good sentence pairs within each record, flagged or not, in place of the records"
    )
    criteria: Criteria = part(Criteria)
    rejects: Path | None = option("write the dropped pairs, with their reasons", "FILE", heading="files")
    weights: Path | None = option("write a weight, 1 - score, for each exported line", "FILE")
    card: Path | None = option("write a data card in Markdown, with the commands used", "FILE")
    prompt: str | None = option(
        "write JSON Lines of messages, with this template as the user's turn: it has {source}, and may have "
        "{source_lang} and {target_lang}",
        "TEXT",
    )
    escape_formulas: bool = switch(_ESCAPE_FORMULAS)
    dry_run: bool = switch("only count")
    input: tuple[Path, ...] = repeated("where the corpus is, if it has moved", "PATH", separator=" ")
    overwrite: bool = switch("replace files that exist, though never the input")

    @property
    def extras(self) -> tuple[Path, ...]:
        """The rejects, the weights and the card, as far as they are asked for."""
        return tuple(path for path in (self.rejects, self.weights, self.card) if path)

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.outputs + self.extras


@dataclass(frozen=True)
class CompareOptions(Options):
    """Show what changed between two runs, or between two sets of export options on one.

    As in: corpusscore compare run --after "--max-score 0.3 --unique pair"
    """

    runs: tuple[Path, ...] = repeated(
        "the run before and the run after, or one for both",
        "RUN",
        only="command line",
        positional=True,
        required=True,
    )
    before: Criteria | None = option("those of export's options that choose pairs, for the first", "OPTIONS")
    after: Criteria | None = option("the same for the second", "OPTIONS")
    top: int = option("how many pairs to show of those that crossed each way", "N", 5, minimum=0)


@dataclass(frozen=True)
class LossOptions(Options):
    """Print each pair's loss under a model.

    One line goes out for each pair, in input order. A pair without a loss prints nan.
    """

    corpus: tuple[Any, ...] = _corpus()
    format: str = option(
        "mean: nats per target token; marian: the summed log-probability; opennmt: the summed loss, then the "
        "target's tokens",
        default="mean",
        heading="output",
        choices=("mean", "marian", "opennmt"),
    )
    per_token: bool = switch("add a number for each token, the end token last")
    reading: InputOptions = part(InputOptions)
    settings: Settings = part(Settings, *_MODEL, required="model")
    hardware: HardwareRequest = part(HardwareRequest)


@dataclass(frozen=True)
class ScorerOptions(Options):
    """The arguments of `Scorer`."""

    settings: Settings = part(Settings, *_MODEL, required="model")
    reading: InputOptions = part(InputOptions, "source_lang", "target_lang")
    hardware: HardwareRequest = part(HardwareRequest)
    progress: bool = _progress()


@dataclass(frozen=True)
class FilterOptions(Options):
    """Pass the good pairs of TSV or JSON Lines from standard input to standard output."""

    model: Path = option("a folder from `corpusscore train`", default=REQUIRED)
    max_score: float | None = option(
        "pass the pairs with a noise score up to this, in place of those that are not flagged", "S", maximum=1
    )
    settings: Settings = part(Settings, "max_length")
    reading: InputOptions = part(InputOptions)
    hardware: HardwareRequest = part(HardwareRequest)


@dataclass(frozen=True)
class DiagnoseOptions(Options):
    """Say why a pair is non-finite, and measure its gradient.

    A run is examined with its own model and precision, unless --model or --precision names another. After a
    crash: corpusscore diagnose train.en train.de --model CHECKPOINT --precision fp16
    """

    inputs: tuple[Any, ...] = repeated(
        "a run folder, or a corpus with --model", "RUN|CORPUS", REQUIRED, positional=True
    )
    line: tuple[int, ...] = repeated("this pair", "N")
    all: bool = switch("every pair, at one backward pass each")
    top: int = option("how many of the worst pairs to examine beside the non-finite, and to print", "N", 20)
    json: bool = switch("print everything as JSON")
    settings: Settings = part(Settings, *_MODEL)
    hardware: HardwareRequest = part(HardwareRequest)
    reading: InputOptions = part(InputOptions)

    def __post_init__(self) -> None:
        if self.line and self.all:
            raise UsageError("--all examines every pair, and takes no --line.")
        if not self.is_run and self.settings.model is None:
            what = f"{self.inputs[0]} is" if len(self.inputs) == 1 else "these are"
            raise UsageError(
                f"{what} not a run folder. Give the folder that `corpusscore score -o` wrote, or a corpus "
                "with --model CHECKPOINT."
            )

    @property
    def is_run(self) -> bool:
        """Whether the inputs name a run folder, and not a corpus."""
        first = Path(self.inputs[0])
        is_run = (first / run_files.MANIFEST).is_file() or (first / run_files.UNFINISHED).is_dir()
        return is_run and len(self.inputs) == 1


# Each has a module in this package with `run(options)`, which prints the result and returns the exit status.
COMMANDS: dict[str, type[Options]] = {
    "score": ScoreOptions,
    "check": CheckOptions,
    "show": ShowOptions,
    "learn": LearnOptions,
    "export": ExportOptions,
    "compare": CompareOptions,
    "repair": RepairOptions,
    "train": TrainOptions,
    "loss": LossOptions,
    "filter": FilterOptions,
    "diagnose": DiagnoseOptions,
}
