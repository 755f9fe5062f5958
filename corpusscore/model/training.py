"""Training of the reference model: one small Transformer for both directions of a corpus."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from corpusscore.errors import InputError, ModelError
from corpusscore.hardware import Hardware, is_out_of_memory, torch_settings
from corpusscore.model.batch import Batch
from corpusscore.model.encoded import Encoded
from corpusscore.model.examples import MAX_SIDE_TOKENS, Examples, Microbatch, plan_steps
from corpusscore.model.initialisation import initial_transformer, reference_config
from corpusscore.model.kernels.softmax import softmax_errors
from corpusscore.model.optimiser import parameter_groups
from corpusscore.model.products import linear, train_on_own_kernel
from corpusscore.model.reference import TrainingRecord, save_reference
from corpusscore.model.tokenizer import ReferenceTokenizer, learn_vocabulary
from corpusscore.model.transformer import Transformer, TransformerConfig
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.recipe import Recipe
from corpusscore.text.ragged import Ragged, starts_of

# Logits made at a time. On a CPU a block should stay in cache, and on a GPU it should fill the card.
CPU_BLOCK_LOGITS = 1 << 18
CUDA_BLOCK_LOGITS = 1 << 27

# Of the gradient of a step's mean loss. It stops one odd step from ruling the momentum.
MAX_GRADIENT_NORM = 1.0
# The learning rate rises over the first share of the steps, holds, and falls to nothing over the last share.
WARM_UP_SHARE = 0.03
COOL_DOWN_SHARE = 0.7
LINES_NAMED = 10
# A card is asked for its losses only this often, since each answer empties its queue.
STEPS_PER_WAIT = 32

# A CPU thread's share of a step: the fewest target tokens, and the fewest of those times the model's width.
# With less, Python's overhead shows.
CPU_MICROBATCH_TOKENS, CPU_MICROBATCH_STATES = 512, 1024 * 64
ENCODED_PAIRS = 16_384
MAX_TEXT_CHARACTERS = MAX_SIDE_TOKENS * 16
# The recorded loss is the mean over this last share of the steps.
FINAL_SHARE = 0.1


@dataclass(frozen=True)
class StepResult:
    loss_sum: float
    tokens: int


@dataclass(frozen=True)
class Gradients:
    token_losses: Tensor  # float32 [scored]
    # float32, in the order of `transformer.parameters()`. They are of the sum of the losses, not the mean,
    # which keeps each token's share within the range of fp16 without a loss scale.
    by_parameter: list[Tensor]

    @cached_property
    def norm(self) -> Tensor:
        return torch.nn.utils.get_total_norm(self.by_parameter)


def train_reference(
    sources: Sequence[str],
    targets: Sequence[str],
    lines: Sequence[int] | np.ndarray,
    recipe: Recipe,
    seed: int,
    hardware: Hardware,
    folder: Path,
    vocabulary: bytes | None = None,
) -> None:
    """Train a model, and write its files into `folder`. `lines` names the pairs if training fails.

    On a CPU the same pairs, recipe and seed give the same files, whatever the number of workers.
    Models that are to be compared can share a `vocabulary`.
    """
    if not len(sources):
        raise InputError("There is no pair to train the reference model on.")
    rng = np.random.default_rng(seed % 2**64)
    drawn = _sample_pairs(sources, targets, recipe.characters, rng)
    sources, targets = ([side[i][:MAX_TEXT_CHARACTERS] for i in drawn] for side in (sources, targets))
    texts = [text for pair in zip(sources, targets, strict=True) for text in pair]
    recipe = recipe.fitted_to(sum(map(len, texts)))
    vocabulary = vocabulary or learn_vocabulary(texts, recipe.vocabulary)
    tokenizer = ReferenceTokenizer.from_bytes(vocabulary)
    encoded = _encoded(tokenizer, sources, targets, hardware.workers)
    examples = Examples.of(encoded, tokenizer, np.asarray(lines)[drawn])

    transformer, results = _fit(examples, reference_config(recipe, len(tokenizer)), recipe, rng, hardware)
    save_reference(folder, transformer, vocabulary, _record(results, len(drawn), recipe, seed))


def _sample_pairs(
    sources: Sequence[str], targets: Sequence[str], characters: int, rng: np.random.Generator
) -> np.ndarray:
    """The numbers of random pairs that hold about so many characters, or of all the pairs."""
    sizes = [len(source) + len(target) for source, target in zip(sources, targets, strict=True)]
    order = rng.permutation(len(sizes))
    return order[: np.searchsorted(np.cumsum(np.minimum(sizes, MAX_TEXT_CHARACTERS)[order]), characters) + 1]


def _encoded(
    tokenizer: ReferenceTokenizer, sources: Sequence[str], targets: Sequence[str], workers: int
) -> Encoded:
    """The pairs' ids, from a slice at a time on each core."""
    slices = [slice(first, first + ENCODED_PAIRS) for first in range(0, len(sources), ENCODED_PAIRS)]
    parts = list(ordered_map(lambda some: tokenizer.encode(sources[some], targets[some]), slices, workers))
    source, target = (
        Ragged.concatenate(getattr(part, side) for part in parts) for side in ("source", "target")
    )
    return replace(parts[0], source=source, target=target)


def _fit(
    examples: Examples,
    config: TransformerConfig,
    recipe: Recipe,
    rng: np.random.Generator,
    hardware: Hardware,
) -> tuple[Transformer, list[StepResult]]:
    """The trained model, on the CPU, and the result of each step."""
    on_cpu = hardware.device_type == "cpu"
    microbatch_tokens = max(CPU_MICROBATCH_TOKENS, CPU_MICROBATCH_STATES // config.width)
    # A microbatch holds sentences of one length, so a GPU that takes one at a time pads next to nothing.
    microbatches = max(recipe.step_tokens // microbatch_tokens, 2) if on_cpu else 1
    steps = plan_steps(examples, recipe, microbatches, rng)
    # A CPU trains in fp32 whatever it scores in, so that the precision does not change the model.
    dtype = torch.float32 if on_cpu else hardware.dtype

    def start() -> Trainer:
        # A card waits for this. On a CPU, more threads would make the model depend on their number.
        with torch_settings(threads=1 if on_cpu else hardware.workers):
            transformer = initial_transformer(config, examples, rng)
        if on_cpu:
            train_on_own_kernel(transformer)
        return Trainer(transformer.to(hardware.devices[0]), examples, dtype, pool)

    rates = [recipe.learning_rate * learning_rate_schedule(step, len(steps)) for step in range(len(steps))]
    results: list[StepResult] = []
    with (
        torch_settings(threads=1),
        ThreadPoolExecutor(min(hardware.workers, microbatches), initializer=_prepare_thread) as pool,
        progress("Training", len(steps), "steps") as advance,
    ):
        try:
            # On a thread of ours, which the caller's autocast or inference mode does not reach.
            trainer = pool.submit(start).result()
            for first in range(0, len(steps), STEPS_PER_WAIT):
                some = slice(first, first + STEPS_PER_WAIT)
                results += trainer.run(steps[some], rates[some])
                advance(len(steps[some]))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(
                f"{hardware.devices[0]} ran out of memory while training the reference model. "
                "Use a smaller --preset, or another --device."
            ) from error
    return trainer.transformer.cpu(), results


def learning_rate_schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate that step number `step`, from 0, takes."""
    return min((step + 1) / (WARM_UP_SHARE * steps), 1.0, (steps - step) / (COOL_DOWN_SHARE * steps))


def _prepare_thread() -> None:
    torch.set_num_threads(1)
    # The probabilities of unlikely tokens underflow, and some CPUs are many times slower on denormals.
    torch.set_flush_denormal(True)


def _record(results: list[StepResult], pairs: int, recipe: Recipe, seed: int) -> TrainingRecord:
    last = results[-max(int(len(results) * FINAL_SHARE), 1) :]
    loss = sum(result.loss_sum for result in last) / sum(result.tokens for result in last)
    tokens = sum(result.tokens for result in results)
    return TrainingRecord(Recipe(**recipe.settings()), seed, pairs, tokens, len(results), loss)


class Trainer:
    """The training step, which changes `transformer` in place. Weights are fp32, and products `dtype`."""

    def __init__(
        self, transformer: Transformer, examples: Examples, dtype: torch.dtype, pool: Executor
    ) -> None:
        self.transformer, self.examples, self.dtype, self.pool = transformer, examples, dtype, pool
        self.device = transformer.output.weight.device
        # fp16 lacks the range for a gradient's norm.
        self.groups = parameter_groups(transformer, dtype if dtype == torch.bfloat16 else torch.float32)
        self.steps = 0  # taken so far
        self.parts = 1  # of each microbatch, which are taken in turn

    def run(self, steps: Sequence[Sequence[Microbatch]], rates: Sequence[float]) -> list[StepResult]:
        """Some steps, with one wait for the device. If one is not finite, all are taken again by `step`."""
        state, taken = [tensor for group in self.groups for tensor in group.state], self.steps
        saved, sums, tokens = [tensor.clone() for tensor in state], [], []
        for microbatches, rate in zip(steps, rates, strict=True):
            summed = self._gradients_within_memory(microbatches, self.dtype)
            sums.append(torch.stack([summed.token_losses.sum(), summed.norm]))
            tokens.append(len(summed.token_losses))
            self._update(summed, rate)
        found = torch.stack(sums).cpu()
        if found.isfinite().all():
            return list(map(StepResult, found[:, 0].tolist(), tokens))
        torch._foreach_copy_(state, saved)
        self.steps = taken
        return list(map(self.step, steps, rates))

    def step(self, microbatches: Sequence[Microbatch], rate: float) -> StepResult:
        """One step, which is done again in fp32 if it overflows at reduced precision. Raises ModelError."""
        for dtype in dict.fromkeys([self.dtype, torch.float32]):
            summed = self._gradients_within_memory(microbatches, dtype)
            loss_sum = summed.token_losses.sum().item()
            if math.isfinite(loss_sum) and summed.norm.isfinite():
                self._update(summed, rate)
                return StepResult(loss_sum, len(summed.token_losses))
        raise ModelError(self._failure_message(microbatches, summed.token_losses))

    def _update(self, summed: Gradients, rate: float) -> None:
        self.steps += 1
        scale = (summed.norm.double() / MAX_GRADIENT_NORM).clamp_(min=len(summed.token_losses)).reciprocal_()
        arguments = summed.by_parameter, scale.float(), rate, self.steps
        list(self.pool.map(lambda group: group.update(*arguments), self.groups))

    def _gradients_within_memory(self, microbatches: Sequence[Microbatch], dtype: torch.dtype) -> Gradients:
        """The step's gradients. Once memory has run out they are summed over smaller parts."""
        while True:
            try:
                parts = [part for each in microbatches for part in each.split(self.parts)]
                return self._gradients(parts, dtype)
            except (MemoryError, RuntimeError) as error:
                largest = max(len(each.examples) for each in microbatches)
                if not is_out_of_memory(error) or self.parts >= largest:
                    raise
            self.parts *= 2

    def _gradients(self, microbatches: Sequence[Microbatch], dtype: torch.dtype) -> Gradients:
        def of_microbatch(microbatch: Microbatch) -> Gradients:
            return compute_gradients(
                self.transformer, Batch.of(self.examples.encoded(microbatch), self.device), dtype
            )

        results = self.pool.map(of_microbatch, microbatches)
        first = next(results)
        losses = [first.token_losses]
        for result in results:
            losses.append(result.token_losses)
            for total, part in zip(first.by_parameter, result.by_parameter, strict=True):
                total += part
        return Gradients(torch.cat(losses), first.by_parameter)

    def _failure_message(self, microbatches: Sequence[Microbatch], token_losses: torch.Tensor) -> str:
        members = Microbatch.joined(microbatches).examples
        firsts = starts_of(self.examples.targets.lengths[members] - 1)[:-1]
        failed = np.logical_or.reduceat(~token_losses.isfinite().cpu().numpy(), firsts)
        lines = np.unique(self.examples.lines[members[failed] if failed.any() else members])
        named = ", ".join(map(str, lines[:LINES_NAMED]))
        if len(lines) > LINES_NAMED:
            named += f" and {len(lines) - LINES_NAMED:,} more"
        what = "loss was not finite for" if failed.any() else "gradient was not finite in the step with"
        pairs = "the pair at line" if len(lines) == 1 else "the pairs at lines"
        return (
            f"Training the reference model stopped, because its {what} {pairs} {named}. "
            "Lower the recipe's learning_rate in a --config file, or try another --seed."
        )


def compute_gradients(transformer: Transformer, batch: Batch, dtype: torch.dtype) -> Gradients:
    """One batch's losses and gradients. No parameter's `.grad` is written, so threads can share the model."""
    on_gpu = batch.labels.is_cuda
    output = transformer.output
    assert not transformer.config.tied_output and output.bias is not None
    with torch.autocast("cuda" if on_gpu else "cpu", dtype, enabled=dtype != torch.float32):
        states = transformer(batch)
    with torch.no_grad():
        rows = max((CUDA_BLOCK_LOGITS if on_gpu else CPU_BLOCK_LOGITS) // len(output.weight), 1)
        losses, state_gradients, *output_gradients = _cross_entropy(
            states.detach().to(dtype), output, batch.labels, rows
        )
    # A scalar with those gradients: handing them to autograd directly makes it import sympy.
    inner = [*transformer.encoder.parameters(), *transformer.decoder.parameters()]
    inner_gradients = torch.autograd.grad((states * state_gradients).sum(), inner)
    return Gradients(losses, [*inner_gradients, *output_gradients])


def _cross_entropy(states: Tensor, output: nn.Linear, labels: Tensor, rows: int) -> list[Tensor]:
    """Each token's loss, then the gradients of their sum for the states, the weight and the bias.

    The gradient of a block's logits is used as soon as it is made, so all the logits never exist at once.
    """
    weight_gradient, bias_gradient = torch.zeros_like(output.weight), torch.zeros_like(output.bias)
    weight, losses = output.weight.detach().to(states.dtype), torch.empty_like(labels, dtype=torch.float32)
    buffer, state_gradients = states.new_empty(min(rows, len(states)), len(weight)), torch.empty_like(states)
    find_errors = _errors_on_cpu if states.is_cpu and states.dtype == torch.float32 else _errors_with_torch
    for first in range(0, len(states), rows):
        part = slice(first, first + rows)
        block = states[part]
        logits = linear(block, weight, out=buffer[: len(block)])
        errors = find_errors(logits, output.bias, labels[part], losses[part], bias_gradient)
        linear(errors, weight.T, out=state_gradients[part])
        weight_gradient += linear(errors.T, block.T)
    return [losses, state_gradients, weight_gradient, bias_gradient]


def _errors_on_cpu(logits: Tensor, *rest: Tensor) -> Tensor:
    softmax_errors(logits.numpy(), *(tensor.detach().numpy() for tensor in rest))
    return logits


def _errors_with_torch(
    logits: Tensor, bias: Tensor, labels: Tensor, losses: Tensor, bias_gradient: Tensor
) -> Tensor:
    """What `softmax_errors` does, by stock operations in fp32, for any device and precision."""
    log_probabilities, wanted = (logits + bias).log_softmax(1), labels[:, None]
    chosen = log_probabilities.gather(1, wanted)
    losses.copy_(-chosen[:, 0])
    errors = log_probabilities.exp_().scatter_(1, wanted, chosen.expm1())
    bias_gradient += errors.sum(0)
    return logits.copy_(errors)
