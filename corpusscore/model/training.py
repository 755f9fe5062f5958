"""Train the reference model: one small Transformer for both directions of a corpus."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from corpusscore.errors import InputError, ModelError
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.model.config import TransformerConfig
from corpusscore.model.examples import LONGEST_SIDE, Examples, plan_steps
from corpusscore.model.initial import initial_transformer, reference_config
from corpusscore.model.recipe import Recipe
from corpusscore.model.reference import TrainingRecord, save_reference
from corpusscore.model.tokenizer import ReferenceTokenizer
from corpusscore.model.trainer import StepResult, Trainer, rate_share
from corpusscore.model.transformer import Transformer
from corpusscore.model.vocabulary import learn_vocabulary
from corpusscore.progress import progress

# Target tokens in a CPU thread's share of a step. With fewer, Python's overhead shows.
CPU_SHARD_TOKENS = 512
# Characters drawn for each token of the budget. That is about three times what the steps read: the rest
# serves the counts that the weights start from, which cost far less.
CHARACTERS_PER_TOKEN = 10
LONGEST_TEXT = LONGEST_SIDE * 16
# The recorded loss is the mean over this last share of the steps.
FINAL_SHARE = 0.1


def train_reference(
    sources: Sequence[str],
    targets: Sequence[str],
    lines: Sequence[int] | np.ndarray,
    recipe: Recipe,
    seed: int,
    hardware: Hardware,
    folder: Path,
) -> None:
    """Write the model's files into `folder`. `lines` names the pairs if training fails.

    On a CPU the same pairs, recipe and seed give the same files, whatever the number of workers.
    """
    if not len(sources):
        raise InputError("There is no pair to train the reference model on.")
    rng = np.random.default_rng(seed % 2**64)
    drawn = _draw(sources, targets, recipe.token_budget * CHARACTERS_PER_TOKEN, rng)
    sources, targets = ([side[i][:LONGEST_TEXT] for i in drawn] for side in (sources, targets))
    texts = [text for pair in zip(sources, targets, strict=True) for text in pair]
    recipe = recipe.fitted_to(sum(map(len, texts)))
    vocabulary = learn_vocabulary(texts, recipe.vocabulary)
    tokenizer = ReferenceTokenizer.from_bytes(vocabulary)
    examples = Examples.of(tokenizer.encode(sources, targets), tokenizer, np.asarray(lines)[drawn])

    transformer, results = _fit(examples, reference_config(recipe, len(tokenizer)), recipe, rng, hardware)
    save_reference(folder, transformer, vocabulary, _record(results, len(drawn), recipe, seed))


def _draw(
    sources: Sequence[str], targets: Sequence[str], characters: int, rng: np.random.Generator
) -> np.ndarray:
    """The numbers of random pairs that hold about so many characters, or of all the pairs."""
    sizes = [len(source) + len(target) for source, target in zip(sources, targets, strict=True)]
    order = rng.permutation(len(sizes))
    return order[: np.searchsorted(np.cumsum(np.minimum(sizes, LONGEST_TEXT)[order]), characters) + 1]


def _fit(
    examples: Examples,
    config: TransformerConfig,
    recipe: Recipe,
    rng: np.random.Generator,
    hardware: Hardware,
) -> tuple[Transformer, list[StepResult]]:
    if hardware.device_type == "cpu":
        # A CPU trains in fp32 whatever it scores in, so that the precision does not change the model.
        dtype, shards = torch.float32, max(recipe.step_tokens // CPU_SHARD_TOKENS, 1)
    else:
        dtype, shards = hardware.dtype, 1
    steps = plan_steps(examples, recipe, shards, rng)

    def start() -> Trainer:
        return Trainer(
            initial_transformer(config, examples, rng).to(hardware.devices[0]), examples, dtype, pool
        )

    results = []
    with (
        torch_settings(threads=1),
        ThreadPoolExecutor(min(hardware.workers, shards), initializer=_prepare_thread) as pool,
        progress("Training", len(steps), "steps") as advance,
    ):
        try:
            # On a thread of ours, which the caller's autocast or inference mode does not reach.
            trainer = pool.submit(start).result()
            for number, step in enumerate(steps):
                results.append(trainer.step(step, recipe.learning_rate * rate_share(number, len(steps))))
                advance(1)
        except torch.OutOfMemoryError as error:
            raise ModelError(
                f"{hardware.devices[0]} ran out of memory while training the reference model. "
                "Use a smaller --preset, or lower the recipe's step_tokens in a --config file."
            ) from error
    return trainer.transformer.cpu(), results


def _prepare_thread() -> None:
    torch.set_num_threads(1)
    # The probabilities of unlikely tokens underflow, and some CPUs are many times slower on denormals.
    torch.set_flush_denormal(True)


def _record(results: list[StepResult], pairs: int, recipe: Recipe, seed: int) -> TrainingRecord:
    last = results[-max(int(len(results) * FINAL_SHARE), 1) :]
    loss = sum(result.loss_sum for result in last) / sum(result.tokens for result in last)
    return TrainingRecord(recipe, seed, pairs, sum(result.tokens for result in results), len(results), loss)
