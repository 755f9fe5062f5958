"""The Watchdog as a callback for the Hugging Face Trainer. `Watchdog.for_trainer` adds it."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.data import Dataset, IterableDataset
from transformers import TrainerCallback

from corpusscore.debug.watchdog.dataset_rows import DatasetRows, line_in
from corpusscore.debug.watchdog.log import Log
from corpusscore.debug.watchdog.losses import TokenLosses
from corpusscore.debug.watchdog.recorder import Recorder

# Under this key each sample's row and line travel with a batch, from the collator to the training step.
NUMBERS_KEY = "corpusscore_numbers"
# For either of them. A dispatched batch can hold nothing but tensors.
UNKNOWN = -(2**63)


class WatchdogCallback(TrainerCallback):
    """A callback that puts the Trainer's loss and steps through a watchdog.

    The Trainer's events show neither the batch nor the gradients before clipping. So while training lasts,
    this wraps two of the Trainer's methods and its data loader's dataset.
    """

    def __init__(self, trainer: Any, start: Callable[..., Recorder], check: Callable, log: Log) -> None:
        self._trainer, self._start, self._check, self._log = trainer, start, check, log
        self._wrappers = ExitStack()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer, rows = self._trainer, None
        with self._log.catching("number the Trainer's rows"):
            rows = _number_rows(kwargs["train_dataloader"], trainer)
        self._wrappers.close()  # a run that raised never reached its end
        self._wrap(self._start(trainer.model, trainer.accelerator.scaler, state.global_step, rows))

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._wrappers.close()

    def _wrap(self, recorder: Recorder) -> None:
        trainer = self._trainer
        training_step, compute_loss = trainer.training_step, trainer.compute_loss
        is_trl = any(kind.__module__.startswith("trl.") for kind in type(trainer).__mro__)
        # A new hook at each call would have a compiled model compiled again.
        is_hooked = is_trl and not trainer.args.torch_compile
        watched = partial(_with_token_losses, trainer.model, compute_loss) if is_hooked else compute_loss
        numbers = None

        def watched_step(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal numbers
            numbers = inputs.pop(NUMBERS_KEY, None) if isinstance(inputs, MutableMapping) else None
            loss = training_step(model, inputs, *args, **kwargs)
            if trainer.accelerator.sync_gradients:
                self._check()
            return loss

        def watched_loss(*args: Any, **kwargs: Any) -> Any:
            rows = lines = None
            if numbers is not None:
                rows, lines = ([None if n == UNKNOWN else n for n in part] for part in numbers.T.tolist())
            result = recorder.run(watched, args, kwargs, lines, rows)
            return result.loss if isinstance(result, TokenLosses) else result

        self._wrappers.enter_context(
            patch.multiple(trainer, training_step=watched_step, compute_loss=watched_loss)
        )


def _with_token_losses(model: torch.nn.Module, compute_loss: Callable, *args: Any, **kwargs: Any) -> Any:
    """The loss of a TRL trainer. Its fused head makes no logits, but gives the labels' log-probabilities."""
    outputs: list[Any] = []
    with model.register_forward_hook(lambda _, __, output: outputs.append(output)):
        loss = compute_loss(*args, **kwargs)
    output = outputs[0] if len(outputs) == 1 and isinstance(outputs[0], Mapping) else {}
    if not isinstance(loss, torch.Tensor) or not {"log_probs", "label_mask"} <= output.keys():
        return loss
    return TokenLosses(loss, -output["log_probs"].detach(), output["label_mask"])


def _number_rows(loader: Any, trainer: Any) -> DatasetRows:
    """Make the loader put each sample's row and line in its batch, and return the rows."""
    loader = getattr(loader, "base_dataloader", loader)
    dataset = loader.dataset.rows if isinstance(loader.dataset, _NumberedRows) else loader.dataset
    given = trainer.train_dataset
    # The Trainer's own Dataset still has the columns that the loader's has lost.
    is_pruned = hasattr(dataset, "_indices") and type(given) is type(dataset) and len(given) == len(dataset)
    holders = (trainer.processing_class, getattr(trainer.data_collator, "tokenizer", None))
    tokenizers = (getattr(each, "tokenizer", each) for each in holders)
    tokenizer = next((each for each in tokenizers if hasattr(each, "decode")), None)
    rows = DatasetRows(given if is_pruned else dataset, tokenizer)
    if not isinstance(loader.collate_fn, _NumberedCollator):
        if not isinstance(dataset, IterableDataset):
            # A DataLoader refuses a new dataset lest its sampler go stale. This one has the same rows.
            vars(loader)["dataset"] = _NumberedRows(dataset, rows.line_column)
        loader.collate_fn = _NumberedCollator(loader.collate_fn, rows.is_stream)
    return rows


class _NumberedRows(Dataset):
    """A dataset whose items are (index, line, row)."""

    def __init__(self, rows: Any, lines: Any) -> None:
        self.rows, self.lines = rows, lines

    def __len__(self) -> int:
        return len(self.rows)

    def __getattr__(self, name: str) -> Any:
        """The dataset's other attributes, such as `set_epoch`."""
        if name == "rows" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.rows, name)

    def __getitem__(self, index: int) -> tuple:
        return self._numbered(index, self.rows[index])

    def __getitems__(self, indices: Sequence[int]) -> list[tuple]:
        fetch = getattr(self.rows, "__getitems__", None)
        rows = fetch(indices) if fetch else [self.rows[index] for index in indices]
        return [self._numbered(index, row) for index, row in zip(indices, rows, strict=True)]

    def _numbered(self, index: int, row: Any) -> tuple:
        return int(index), line_in(row) if self.lines is None else int(self.lines[index]), row


class _NumberedCollator:
    """A collator of numbered items or of a stream's rows, which puts their numbers in the batch."""

    def __init__(self, collate: Callable[[list], Any], is_stream: bool) -> None:
        self.collate, self.is_stream = collate, is_stream

    def __call__(self, items: list) -> Any:
        numbered = [(None, line_in(row), row) for row in items] if self.is_stream else items
        numbers = [[UNKNOWN if number is None else number for number in item[:2]] for item in numbered]
        batch = self.collate([item[2] for item in numbered])
        # A dispatcher slices a stream's batches, which are better left alone if there is nothing to add.
        if isinstance(batch, MutableMapping) and any(pair != [UNKNOWN, UNKNOWN] for pair in numbers):
            batch[NUMBERS_KEY] = torch.tensor(numbers)
        return batch
