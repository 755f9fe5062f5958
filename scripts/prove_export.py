"""Does cleaning help? Train a plain Transformer on parts of a real noisy corpus, and judge it by chrF.

    python scripts/prove_export.py DATA WORK --opusfilter ENV

It needs sacrebleu, and for eflomal the environment that benchmarks/peers.py describes. On a GPU the model has
its full size. Every part gets the same vocabulary and steps. WORK keeps all that is finished, so a second
call does only what is left.
"""

import argparse
import hashlib
import re
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np
import sacrebleu
import sentencepiece
import torch

import corpusscore
import plain_translator as plain
from benchmarks.corpora import Pair, read_lines, read_pairs, write_lines, write_sides
from benchmarks.tables import print_header, print_row

LANGUAGES = ("nb", "se")
# Vocabulary, width, feed-forward, layers, dropout, a step's tokens, steps and learning rate.
SIZES = {
    "cpu": plain.Size(2000, 96, 192, 1, 2, 0.0, 1500, 1500, 0.02),
    "cuda": plain.Size(8000, 256, 1024, 4, 3, 0.1, 24_000, 2200, 0.01),
}
WORD_BUDGET = 600_000
# On a GPU, a budget's few pairs would be learnt by heart in the steps of the others.
MOST_BUDGET_TOKENS = 800 * 24_000
MAX_LENGTH_RATIO = 3
VOCABULARY_LINES = 100_000


@dataclass(frozen=True)
class Trial:
    data: Path
    work: Path
    device: str
    opusfilter: Path | None

    def sides(self, part: str) -> list[Path]:
        suffix = ".xz" if part == "train" else ""
        return [self.data / f"noisy/giella-{part}.{language}{suffix}" for language in LANGUAGES]

    @cached_property
    def pairs(self) -> list[Pair]:
        return read_pairs(self.sides("train"))

    @cached_property
    def pieces(self) -> sentencepiece.SentencePieceProcessor:
        size = SIZES[self.device].vocabulary
        if not (path := self.work / f"pieces-{size}.model").exists():
            lines = Random(0).sample([text for pair in self.pairs for text in pair], VOCABULARY_LINES)
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_prefix=path.with_suffix(""),
                vocab_size=size,
                model_type="bpe",
                unk_id=plain.UNKNOWN,
                pad_id=plain.PAD,
                eos_id=plain.END,
                bos_id=plain.START,
                minloglevel=2,
            )
        return sentencepiece.SentencePieceProcessor(str(path))

    def by_rules(self) -> list[Pair]:
        """The pairs less empty sides, copies and odd ratios of length."""
        return [
            pair
            for pair in self.pairs
            if 0 < max(lengths := [len(text.strip()) for text in pair]) <= MAX_LENGTH_RATIO * min(lengths)
            and pair[0].strip() != pair[1].strip()
        ]

    def by_eflomal(self) -> list[Pair]:
        """Of the pairs that pass the rules, the best in both directions, as many as the export has."""
        pairs, scores = self.by_rules(), [self.work / f"eflomal.{way}" for way in ("forward", "reverse")]
        if not all(path.exists() and len(read_lines(path)) == len(pairs) for path in scores):
            split = [tuple(" ".join(re.findall(r"\w+|\S", text.lower())) for text in pair) for pair in pairs]
            source, target = write_sides(split, self.work / "words", LANGUAGES)
            files = ["-s", source, "-t", target, "-F", scores[0].name, "-R", scores[1].name]
            program = self.opusfilter.absolute() / "bin/eflomal-align"
            subprocess.run([program, "--overwrite", "--model", "3", *files], cwd=self.work, check=True)
        best = np.argsort(sum(map(np.loadtxt, scores)), kind="stable")[: len(self.exported())]
        return [pairs[row] for row in np.sort(best)]

    def exported(self, mend: bool = False, **selection: object) -> list[Pair]:
        out, options = self.work / ("mended" if mend else "run"), {"mend": True} if mend else {}
        if not (out / "run.json").exists():
            corpusscore.score(*self.sides("train"), out=out, device=self.device, **options)
        kept = corpusscore.load(out).kept(**selection)
        return list(zip(kept["source"], kept["target"], strict=True))

    def drawn(self, seed: int) -> list[Pair]:
        """The word budget, spent on random pairs of the default export."""
        pairs = self.exported(unique="pair")
        Random(seed).shuffle(pairs)
        return pairs[: np.searchsorted(np.cumsum([len(source.split()) for source, _ in pairs]), WORD_BUDGET)]

    def chrf(self, pairs: list[Pair], size: plain.Size, seed: int) -> float:
        """The test set's chrF after training on these pairs."""
        sources, references = map(list, zip(*read_pairs(self.sides("test")), strict=True))
        path = (
            self.work / "translations" / hashlib.sha256(repr((pairs, size, seed)).encode()).hexdigest()[:16]
        )
        if not path.exists():
            ids = (self.pieces.encode(list(side)) for side in zip(*pairs, strict=True))
            model = plain.train(*ids, size, seed, self.device)
            write_lines(
                self.pieces.decode(plain.translate(model, self.pieces.encode(sources), self.device)), path
            )
        return sacrebleu.corpus_chrf(read_lines(path), [references]).score


# The pairs of each part, given the trial and the seed.
PARTS: dict[str, Callable[[Trial, int], list[Pair]]] = {
    "all": lambda trial, _: trial.pairs,
    "rules": lambda trial, _: trial.by_rules(),
    "eflomal": lambda trial, _: trial.by_eflomal(),
    "export": lambda trial, _: trial.exported(),
    "mended": lambda trial, _: trial.exported(mend=True),
    "budget-by-rank": lambda trial, _: trial.exported(unique="pair", word_budget=WORD_BUDGET),
    "budget-by-chance": Trial.drawn,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--opusfilter", type=Path, metavar="ENV")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--device", choices=SIZES, default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if "eflomal" in arguments.parts and not arguments.opusfilter:
        parser.error("the part eflomal needs --opusfilter")
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    trial = Trial(arguments.data, arguments.work, arguments.device, arguments.opusfilter)
    print_header("Trained on", "Pairs", "chrF", "For each seed")
    for name in arguments.parts:
        size, scores = SIZES[arguments.device], []
        if name.startswith("budget"):
            size = replace(size, steps=min(size.steps, MOST_BUDGET_TOKENS // size.step_tokens))
        for seed in arguments.seeds:
            pairs = PARTS[name](trial, seed)
            scores.append(trial.chrf(pairs, size, seed))
        print_row(name, len(pairs), f"{statistics.mean(scores):.1f}", ", ".join(map("{:.1f}".format, scores)))


if __name__ == "__main__":
    main()
