"""Does the export help? Train one small model on a noisy corpus, on its export, and on a control.

    python scripts/prove_export.py DATA WORK webcrawl
    python scripts/prove_export.py DATA WORK planted

webcrawl  is a real English-Setswana crawl. The control is as many pairs as the export, drawn at random.
planted   is the captions, with 30% of the pairs damaged. The control is their clean part.

All models of a corpus share one vocabulary. WORK keeps the corpus, the run and the models, and a second call
trains only the models that it lacks.
"""

import argparse
import hashlib
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import corpusscore
from combiner.sets import Pair, read_lines, read_pairs
from corpusscore.hardware import resolve_hardware
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.pairs import prepare_pairs
from corpusscore.model.reference import is_reference, load_reference
from corpusscore.model.tokenizer import learn_vocabulary
from corpusscore.model.training import train_reference
from corpusscore.recipe import recipe_for
from planting import CLEAN, plant

NOISE_SHARE = 0.3
SEEDS = (1, 2, 3)
# Every training ends on the token budget, so each model costs the same.
RECIPE = replace(recipe_for("default", "cpu"), token_budget=1_000_000, max_epochs=100)


class Trial:
    """One noisy corpus, and the held-out pairs on which models of its parts are compared."""

    def __init__(self, pairs: list[Pair], held_out: list[Pair], work: Path) -> None:
        self.pairs, self.held_out, self.work = pairs, held_out, work
        self.hardware = resolve_hardware(precision="fp32")
        drawn = Random(0).sample(pairs, len(pairs))
        self.vocabulary = learn_vocabulary([text for pair in drawn for text in pair], RECIPE.vocabulary)

    def kept_rows(self) -> list[int]:
        """The rows of the default export."""
        run = corpusscore.score(*map(list, zip(*self.pairs, strict=True)), out=self.work / "run")
        return run.kept().index.tolist()

    def measure(self, name: str, parts: list[list[Pair]]) -> list[float]:
        """The held-out loss for each seed, after training on that seed's part."""
        losses = [
            self._loss_per_word(self._trained(part, seed)) for part, seed in zip(parts, SEEDS, strict=True)
        ]
        each = ", ".join(f"{loss:.3f}" for loss in losses)
        mean = statistics.mean(losses)
        print(f"{name:<15} {len(parts[0]):>6,} pairs, {mean:.3f} nats a word ({each})", flush=True)
        return losses

    def _trained(self, pairs: list[Pair], seed: int) -> Path:
        folder = self.work / "models" / hashlib.sha256(repr((pairs, RECIPE, seed)).encode()).hexdigest()[:16]
        if not is_reference(folder):
            sources, targets = zip(*pairs, strict=True)
            lines = range(1, len(pairs) + 1)
            train_reference(sources, targets, lines, RECIPE, seed, self.hardware, folder, self.vocabulary)
        return folder

    def _loss_per_word(self, model: Path) -> float:
        translator, (sources, targets) = load_reference(model), zip(*self.held_out, strict=True)
        engine = Engine(translator.transformer, self.hardware)
        ready = prepare_pairs(translator.tokenizer, sources, targets, translator.max_length)
        scores = ready.scores(engine.losses(ready.encoded))
        return float(scores.loss_sum.sum()) / sum(len(target.split()) for target in targets)


def webcrawl(data: Path, work: Path) -> None:
    pairs, held_out = (
        read_pairs(data / f"noisy/webcrawl-entn-{part}", "en", "tn") for part in ("train", "test")
    )
    trial = Trial(pairs, held_out, work)
    trial.measure("all pairs", [pairs] * len(SEEDS))
    export = [pairs[row] for row in trial.kept_rows()]
    trial.measure("default export", [export] * len(SEEDS))
    trial.measure("random pairs", [Random(seed).sample(pairs, len(export)) for seed in SEEDS])


def planted(data: Path, work: Path) -> None:
    rows = [line.split("\t") for line in read_lines(data / "planted/captions.en-de.tsv")]
    french = [target for _, target, label, _ in rows if label == "wrong_language"]
    clean, held_out = (read_pairs(data / f"clean/captions-{part}", "en", "de") for part in ("train", "val"))
    damaged = plant(*zip(*clean, strict=True), NOISE_SHARE, seed=0, foreign=french)
    pairs = list(zip(damaged.sources, damaged.targets, strict=True))
    trial = Trial(pairs, held_out, work)
    noisy = trial.measure("noisy corpus", [pairs] * len(SEEDS))
    untouched = [pair for pair, kind in zip(pairs, damaged.kinds, strict=True) if kind == CLEAN]
    best = trial.measure("clean part", [untouched] * len(SEEDS))
    kept = trial.kept_rows()
    kept_kinds = Counter(damaged.kinds[row] for row in kept)
    for kind, count in Counter(damaged.kinds).most_common():
        print(f"{kind:<15} {count:>6,} pairs, {1 - kept_kinds[kind] / count:6.1%} dropped", flush=True)
    exported = trial.measure("default export", [[pairs[row] for row in kept]] * len(SEEDS))

    gap, closed = (statistics.mean(noisy) - statistics.mean(losses) for losses in (best, exported))
    spread = max(max(losses) - min(losses) for losses in (noisy, exported, best))
    print(f"The gap is {gap:.3f}, or {gap / spread:.1f} times the widest range over seeds.")
    print(f"The export closes {closed / gap:.1%} of it.")


def main() -> None:
    corpora = {corpus.__name__: corpus for corpus in (webcrawl, planted)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("corpus", choices=corpora)
    arguments = parser.parse_args()
    corpora[arguments.corpus](arguments.data, arguments.work / arguments.corpus)


if __name__ == "__main__":
    main()
