"""`corpusscore.train`"""

from pathlib import Path
from typing import Any

from corpusscore.arguments import PathLike, corpus_inputs
from corpusscore.corpus.options import InputOptions
from corpusscore.progress import showing_progress
from corpusscore.run.job import HardwareRequest, Job
from corpusscore.run.training import train_model
from corpusscore.settings import make_settings


def train(
    source: Any,
    target: Any = None,
    *,
    out: PathLike,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    encoding: str | None = None,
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
        corpus_inputs(source, target),
        InputOptions(source_column, target_column, source_lang, target_lang, encoding),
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
    folder = Path(out).expanduser()
    with showing_progress(progress):
        train_model(job, folder)
    return folder
