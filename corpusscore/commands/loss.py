"""`loss`: print a line for each pair, with its loss under one model."""

import io
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from corpusscore.commands.model_input import as_trained_on, for_losses
from corpusscore.commands.options import HardwareRequest, LossOptions
from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus, UnequalLines, open_corpus, stream_pairs
from corpusscore.io.languages import LanguagePair
from corpusscore.model.encoded import Tokenizer
from corpusscore.progress import progress, say
from corpusscore.reasons import SCORED
from corpusscore.settings import Settings
from corpusscore.text.display import counted

if TYPE_CHECKING:
    from corpusscore.model.inference.pairs import PairScores
    from corpusscore.model.inference.stream import LossStream

COUNTING_CHUNK_PAIRS = 20_000


def run(options: LossOptions) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # for the target's tokens, whatever the locale
    settings, reading = options.settings, options.reading
    chunks: Iterable[Chunk]
    with tempfile.TemporaryDirectory(prefix="corpusscore-") as spool:
        if list(options.corpus) == ["-"]:
            piped = stream_pairs(sys.stdin.buffer, reading, revise=for_losses(settings))
            stream = load_stream(settings, (reading.source_lang, reading.target_lang), options.hardware)
            pairs, chunks = None, (chunk for chunk, _ in piped)
        else:
            corpus, prefix = as_trained_on(open_corpus(options.corpus, reading, Path(spool)), settings)
            pairs, languages = _count_pairs(corpus), (corpus.source_lang, corpus.target_lang)
            stream = load_stream(replace(settings, source_prefix=prefix), languages, options.hardware)
            chunks = corpus.chunks(stream.chunk_pairs)
        with progress("Scoring", pairs) as advance:
            for scores in stream.scores(chunks, advance):
                lines = _format_lines(scores, options.format, options.per_token, stream.translator.tokenizer)
                print("".join(f"{line}\n" for line in lines), end="", flush=True)
    for finding in stream.findings():
        say(finding.message)
    say(_summary(stream.counts))
    return 0


def load_stream(settings: Settings, languages: LanguagePair, request: HardwareRequest) -> "LossStream":
    """The model, ready to score. Torch is imported only here, so that a bad input is refused at once."""
    from corpusscore.model.inference.stream import LossStream
    from corpusscore.model.loading import load_model

    hardware, translator = request.resolve(), load_model(settings, languages)
    for finding in translator.findings:
        say(finding.message)
    return LossStream(translator, hardware, settings.max_length)


def _count_pairs(corpus: Corpus) -> int:
    """The number of pairs. Counting is quick, and finds unequal or damaged files before a line is printed."""
    pairs = 0
    try:
        with progress("Counting") as advance:
            for chunk in corpus.chunks(COUNTING_CHUNK_PAIRS):
                pairs += len(chunk)
                advance(len(chunk))
    except UnequalLines as error:
        from corpusscore.align.shifts import explain_unequal

        raise InputError(explain_unequal(corpus, error)) from None
    return pairs


def _format_lines(scores: "PairScores", style: str, per_token: bool, tokenizer: Tokenizer) -> list[str]:
    """A line for each pair, without its line end."""
    numbers = {"mean": scores.loss, "marian": -scores.loss_sum, "opennmt": scores.loss_sum}[style]
    lines = [f"{number:.6f}" for number in numbers.tolist()]
    if per_token or style == "opennmt":
        for row, place in scores.scored_places():
            lines[row] += _token_fields(scores, place, style, per_token, tokenizer)
    return lines


def _token_fields(scores: "PairScores", place: int, style: str, per_token: bool, tokenizer: Tokenizer) -> str:
    """What follows the number on a scored pair's line: its tokens, their losses, or both."""
    losses = scores.losses[place].tolist()
    if style == "marian":
        return " ||| WordScores= " + " ".join(f"{-loss:.5f}" for loss in losses)
    numbers = " ".join(f"{loss:.6f}" for loss in losses)
    if style == "mean":
        return f"\t{numbers}"
    pieces = tokenizer.target_pieces(
        scores.encoded.target.row(place)[scores.encoded.target_prefix : -1].tolist()
    )
    # A piece that holds white space would add a token, or a line.
    words = " ".join("".join("▁" if letter.isspace() else letter for letter in piece) for piece in pieces)
    return f" ||| {words} ||| {numbers}" if per_token else f" ||| {words}"


def _summary(counts: Mapping[str, int]) -> str:
    """The counts of a `LossStream` in words, since a nan on standard output does not say why."""
    failed = {
        status: count for status, count in counts.items() if status not in (SCORED, "overflow") and count
    }
    note = f"Scored {counted(counts.get(SCORED, 0), 'pair')}."
    if overflow := counts.get("overflow"):
        note += f" {overflow:,} overflowed, and got the loss in fp32."
    if failed:
        reasons = ", ".join(f"{count:,} {status}" for status, count in sorted(failed.items()))
        note += f" Printed nan for {sum(failed.values()):,} more: {reasons}."
    return note
