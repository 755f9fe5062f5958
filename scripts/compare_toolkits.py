"""Train tiny models in fairseq, OpenNMT and Marian, convert them, and compare their own losses with ours.

python scripts/compare_toolkits.py train.en train.de WORK [--t5-small]
    [--fairseq ENV] [--opennmt-py ENV] [--opennmt-tf ENV] [--marian ENV]

Each ENV is an environment with that toolkit and ctranslate2. A NaN is also put into one embedding of a
checkpoint, and `diagnose` must trace it to the pairs with that token.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import ctranslate2
import numpy as np
import pandas as pd
import sentencepiece

from corpusscore import Scorer
from toolkits.training import LANGUAGES, MODELS, TEST_PAIRS, Shell, Trained

TRAINING_PAIRS = 3000
PIECES = 1000
TOLERANCE = 0.001
QUANTISATIONS = ("float32", "float16", "int8", "int16")
POISONED_PAIRS = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sides", type=Path, nargs=2)
    parser.add_argument("work", type=Path, help="a new folder, for the models and the toolkits' logs")
    for toolkit in MODELS:
        parser.add_argument(f"--{toolkit}", dest=toolkit, type=Path, metavar="ENV")
    parser.add_argument("--t5-small", action="store_true", help="compare it too, with score_batch alone")
    arguments = parser.parse_args()
    passed = [compare_t5(arguments.work / "t5-small", arguments.sides)] if arguments.t5_small else []
    for toolkit, models in MODELS.items():
        for name, train in models.items() if getattr(arguments, toolkit) else ():
            run = Shell(
                getattr(arguments, toolkit), arguments.work / re.sub(r"\W+", "-", f"{toolkit} {name}")
            )
            prepare(run, arguments.sides)
            print(f"{toolkit}, {name}", flush=True)
            trained = train(run)
            passed.append(compare_losses(run, trained))
            if trained.poisoner:
                passed.append(trace_poison(run, trained))
    return 0 if passed and all(passed) else 1


def prepare(run: Shell, sides: list[Path]) -> None:
    """Write the corpora that the toolkits' commands expect."""
    run.folder.mkdir(parents=True)
    for language, path in zip(LANGUAGES, sides, strict=True):
        with path.open("rb") as file:
            (run.folder / f"raw.{language}").write_bytes(b"".join(islice(file, TRAINING_PAIRS)))
    texts = read_corpus(run, "raw")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts[0] + texts[1]),
        model_prefix=run.folder / "spm",
        model_type="bpe",
        vocab_size=PIECES,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(str(run.folder / "spm.model"))
    for language, lines in zip(LANGUAGES, texts, strict=True):
        split = "".join(" ".join(pieces) + "\n" for pieces in processor.encode(lines, out_type=str))
        (run.folder / f"spm.{language}").write_text(split, encoding="utf-8")
    for corpus in ("raw", "spm"):
        run.add_test_pairs(corpus)


def compare_t5(folder: Path, sides: list[Path]) -> bool:
    from transformers import AutoTokenizer

    name, prefix = "google-t5/t5-small", "translate English to German: "
    ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    sources, targets = (path.read_text(encoding="utf-8").split("\n")[:TEST_PAIRS] for path in sides)
    split = AutoTokenizer.from_pretrained(name).tokenize
    tokens = [[*split(prefix + text), "</s>"] for text in sources], [split(text) for text in targets]
    print(name)
    return matches_ctranslate2(
        losses(folder, sources, targets, tokenizer=name, source_prefix=prefix), folder, *tokens
    )


def compare_losses(run: Shell, trained: Trained) -> bool:
    """Whether the losses are the toolkit's. CTranslate2's differ where the converter has a fault."""
    folder, split = run.folder / "ct2", read_corpus(run, f"{trained.split}-test")
    run(trained.converter.format(trained.checkpoint), "--output_dir", folder.name)

    def matches_toolkit(way: str, table: pd.DataFrame) -> bool:
        largest = ((table.loss_sum - trained.loss_sums).abs() / table.target_tokens).max(skipna=False)
        print(f"  largest difference in a pair's mean loss from the toolkit, {way}: {largest:.6f}")
        return largest <= TOLERANCE

    table = losses(folder, *split, tokenizer="none")
    matches_ctranslate2(table, folder, *([line.split(" ") for line in side] for side in split))
    passed = [matches_toolkit("from split text", table)]
    if trained.split == "spm":
        plain = losses(folder, *read_corpus(run, "raw-test"), tokenizer=run.folder / "spm.model")
        passed.append(matches_toolkit("from plain text", plain))
    return all(passed)


def losses(folder: Path, sources: list[str], targets: list[str], **options: object) -> pd.DataFrame:
    scorer = Scorer(folder, device="cpu", precision="fp32", workers=1, progress=False, **options)
    return scorer.score(sources, targets, per_token=True)


def matches_ctranslate2(table: pd.DataFrame, folder: Path, sources: list, targets: list) -> bool:
    translator = ctranslate2.Translator(str(folder), compute_type="float32", intra_threads=1)
    scores = translator.score_batch(sources, targets, max_batch_size=16)
    largest = np.abs(
        np.concatenate(table.token_losses) + np.concatenate([each.log_probs for each in scores])
    ).max()
    print(f"  {len(table)} pairs, with a mean loss of {table.loss.mean():.2f}")
    print(f"  largest difference in a token's loss from score_batch: {largest:.6f}")
    return largest <= TOLERANCE


def trace_poison(run: Shell, trained: Trained) -> bool:
    """Whether `diagnose` names just the pairs with a poisoned token, if the conversion is to fp32."""
    # Here the model with one vocabulary also has one table, which its targets read too.
    shared = (run.folder / "ct2" / "shared_vocabulary.json").exists()
    vocabulary = run.folder / "ct2" / f"{'shared' if shared else 'source'}_vocabulary.json"
    sides = read_corpus(run, f"{trained.split}-test")[: 1 + shared]
    pairs = [set(" ".join(pair).split()) for pair in zip(*sides, strict=True)]
    counts = Counter(token for tokens in pairs for token in tokens)
    token = min(counts, key=lambda token: (abs(counts[token] - POISONED_PAIRS), token))
    wanted = [line for line, tokens in enumerate(pairs, 1) if token in tokens]
    row = json.loads(vocabulary.read_bytes()).index(token)
    poisoned = f"poisoned{Path(trained.checkpoint).suffix}"
    run("python -c", trained.poisoner, trained.checkpoint, poisoned, str(row))
    exact = {}
    for quantisation in QUANTISATIONS:
        folder = f"poisoned-{quantisation}"
        run(trained.converter.format(poisoned), "--output_dir", folder, "--quantization", quantisation)
        corpus = [str(run.folder / f"{trained.split}-test.{language}") for language in LANGUAGES]
        found = diagnose(*corpus, "--model", str(run.folder / folder))
        traced = next(each["lines"] for each in found["findings"] if each["kind"] == "broken_embedding")
        exact[quantisation] = traced == wanted
        verdict = "exactly those" if traced == wanted else f"{len(traced)} pairs"
        print(f"  NaN for {token}, in {len(wanted)} pairs, as {quantisation}: traced to {verdict}")
    return exact["float32"]


def diagnose(*arguments: str) -> dict:
    options = ["--tokenizer", "none", "--device", "cpu", "--precision", "fp32", "--workers", "1", "--json"]
    command = [sys.executable, "-m", "corpusscore", "diagnose", *arguments, *options]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def read_corpus(run: Shell, corpus: str) -> list[list[str]]:
    paths = (run.folder / f"{corpus}.{language}" for language in LANGUAGES)
    return [path.read_text(encoding="utf-8").split("\n")[:-1] for path in paths]


if __name__ == "__main__":
    sys.exit(main())
