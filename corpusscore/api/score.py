"""`corpusscore.score` and `corpusscore.train`"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from corpusscore.api.run import Run
from corpusscore.arguments import PathLike, as_path, checking_keywords, corpus_inputs, paths
from corpusscore.commands.job import HardwareRequest, Job, job_inputs
from corpusscore.commands.score import score_corpus
from corpusscore.commands.train import train_model
from corpusscore.corpus.options import InputOptions
from corpusscore.progress import showing_progress
from corpusscore.run.temporary import temporary_run
from corpusscore.settings import make_settings
from corpusscore.stopping import tidying_before_stop


@checking_keywords
@tidying_before_stop()
def score(
    source: Any = None,
    target: Any = None,
    *,
    out: PathLike | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    encoding: str | None = None,
    quoting: str | None = None,
    inline_codes: str | None = None,
    against: PathLike | Sequence[PathLike] = (),
    model: PathLike | None = None,
    reverse_model: PathLike | None = None,
    source_prefix: str | None = None,
    prompt: str | None = None,
    tokenizer: PathLike | Sequence[PathLike] = (),
    max_length: int | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    seed: int | None = None,
    sample_pairs: int | None = None,
    group_by: str | None = None,
    encoder: PathLike | None = None,
    trusted: Any = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    batch_tokens: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Run:
    """Rank a corpus's pairs, worst first, and say what is wrong with each.

    Without `model`, a small translation model is first trained on a sample of the corpus.

    Args:
        source: A file that holds both sides, a folder of corpora, a DataFrame or a Dataset. With `target`,
            the source side: a file, or a list of sentences. Without it, the corpora that `config` lists.
        target: The target side, in the same form as `source`.
        out: The run folder. An unfinished run there is resumed, and a finished one of the same input and
            settings is returned as it is. Without `out` the run is temporary, and goes with the result.
        source_column, target_column: A name, or a number from 1.
        source_lang, target_lang: Language tags, such as "en" or "pt-BR".
        encoding: For files that are not Unicode.
        quoting: "csv" if a table's cells are quoted as in CSV, or "none" if a quote is text.
        inline_codes: "drop" reads TMX and XLIFF without their placeholders and tags. By default "keep".
        against: Test sets. A record that holds one of their sentences is flagged as `test_overlap`.
        model: A folder from `train`, a CTranslate2 folder, or the folder or Hugging Face name of a
            translation model or a causal language model.
        reverse_model: A checkpoint from target to source, beside a pretrained `model`.
        source_prefix: Text to put before each source, as T5 needs.
        prompt: What a decoder-only model reads before the target: a template with `{source}`, and perhaps
            `{source_lang}` and `{target_lang}`. A model with a chat template has a default.
        tokenizer: For a CTranslate2 folder: a SentencePiece model, a tokenizer.json, a folder, a Hugging
            Face name, or "none" for text that is already split into tokens. Give two for source and target.
        max_length: A pair with more tokens on a side is `too_long`. By default 512, or the model's limit.
        preset: "fast", "default" or "thorough".
        config: A YAML file of settings. Arguments given here win over it.
        seed: The same input and seed give the same table.
        sample_pairs: Fit on at most this many pairs.
        group_by: A column. Each pair is compared with those of its own group.
        encoder: A multilingual sentence encoder that matches meanings. Use "sentence-transformers/LaBSE".
        trusted: A clean corpus to fit on in place of this one: what `source` takes, or a tuple of two sides.
        device: "auto", "cpu", "cuda", or a list such as "cuda:0,cuda:1".
        precision: "auto", "fp32", "bf16" or "fp16".
        workers: CPU threads. By default, the cores that the process was given.
        batch_tokens: Source and target tokens in a batch.
        scheduler: A Dask scheduler's address, or a `distributed.Client`.
        overwrite: Replace a run in `out`. Only files that corpusscore wrote are deleted.
        progress: Show progress and messages on standard error.

    Raises:
        CorpusScoreError: For bad input or options, with the cause and the remedy.
    """
    inputs = job_inputs(corpus_inputs(source, target), config)
    job = Job(
        inputs,
        InputOptions(source_column, target_column, source_lang, target_lang, encoding, quoting, inline_codes),
        make_settings(
            config,
            model=model,
            reverse_model=reverse_model,
            source_prefix=source_prefix,
            prompt=prompt,
            tokenizer=tokenizer,
            max_length=max_length,
            preset=preset,
            seed=seed,
            sample_pairs=sample_pairs,
            group_by=group_by,
            encoder=encoder,
        ),
        HardwareRequest(device, precision, workers, batch_tokens),
        trusted=_trusted_inputs(trusted),
        against=paths(against),
        scheduler=scheduler,
        overwrite=overwrite,
    )
    with showing_progress(progress):
        folder = temporary_run(partial(score_corpus, job)) if out is None else score_corpus(job, as_path(out))
    return Run(folder, original=None if isinstance(inputs[0], str | os.PathLike) else inputs)


def _trusted_inputs(trusted: Any) -> Sequence[Any]:
    if trusted is None:
        return ()
    return trusted if isinstance(trusted, tuple | list) and len(trusted) <= 2 else (trusted,)


@checking_keywords
@tidying_before_stop()
def train(
    source: Any = None,
    target: Any = None,
    *,
    out: PathLike,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    encoding: str | None = None,
    quoting: str | None = None,
    inline_codes: str | None = None,
    max_length: int | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    seed: int | None = None,
    sample_pairs: int | None = None,
    group_by: str | None = None,
    encoder: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    batch_tokens: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Fit a reference model, a lexicon and norms on a corpus, save them in `out`, and return that folder.

    Pass it as `model` to `score` or `Scorer`. A pair's score under it does not depend on the corpus that
    the pair comes in, so train on the cleanest data that you have. The arguments are those of `score`.
    """
    job = Job(
        job_inputs(corpus_inputs(source, target), config),
        InputOptions(source_column, target_column, source_lang, target_lang, encoding, quoting, inline_codes),
        make_settings(
            config,
            max_length=max_length,
            preset=preset,
            seed=seed,
            sample_pairs=sample_pairs,
            group_by=group_by,
            encoder=encoder,
        ),
        HardwareRequest(device, precision, workers, batch_tokens),
        overwrite=overwrite,
    )
    folder = as_path(out)
    with showing_progress(progress):
        train_model(job, folder)
    return folder
