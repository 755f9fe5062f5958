"""Time the losses of a checkpoint on a CPU in fp32, beside CTranslate2 and a plain transformers loop.

    python scripts/benchmark.py losses news.en news.de [--model openai-community/gpt2 --pairs 96]

The model is a T5 or a Marian for English to German, or a decoder-only model, which CTranslate2 sits out. The
routes take turns, and each counts by its fastest round. Times include tokenising, and leave out loading and a
warm-up. An error is in a pair's mean loss, against corpusscore.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import corpusscore
from benchmarks import corpora
from benchmarks.tables import print_header, print_row
from corpusscore.parallel import available_cores

T5_PREFIX = "translate English to German: "
CHAT_PROMPT = "Translate this text from English to German.\n{source}"
PLAIN_PROMPT = "English: {source}\nGerman:\n"
IGNORED, WARM_UP_PAIRS, TRIAL_PAIRS = -100, 4, 64
LOOP_BATCH_PAIRS, CTRANSLATE2_BATCH_TOKENS = (1, 8, 32), (512, 1024, 2048)

# Sources and targets in, each pair's mean loss out.
Route = Callable[[list[str], list[str]], Sequence[float]]


class Loop:
    """The losses as a user of transformers would compute them: in file order, without gradients or cache."""

    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        config = transformers.AutoConfig.from_pretrained(name)
        self.has_encoder, self.prefix = config.is_encoder_decoder, T5_PREFIX * (config.model_type == "t5")
        kind = transformers.AutoModelForSeq2SeqLM if self.has_encoder else transformers.AutoModelForCausalLM
        self.model = kind.from_pretrained(name, dtype=torch.float32)
        self.prompt = CHAT_PROMPT if self.tokenizer.chat_template else PLAIN_PROMPT

    @torch.inference_mode()
    def losses(self, size: int, sources: list[str], targets: list[str]) -> list[float]:
        torch.set_num_threads(available_cores())  # which making a CTranslate2 translator changes
        found, make = [], self._seq2seq_batch if self.has_encoder else self._causal_batch
        for start in range(0, len(sources), size):
            inputs, labels = make(sources[start : start + size], targets[start : start + size])
            logits, scored = self.model(**inputs, use_cache=False).logits, labels != IGNORED
            losses = functional.cross_entropy(logits[scored], labels[scored], reduction="none")
            found += [own.mean().item() for own in losses.split(scored.sum(1).tolist())]
        return found

    def _causal_batch(self, sources: list[str], targets: list[str]) -> tuple[dict[str, Any], torch.Tensor]:
        tokenizer, texts = self.tokenizer, [self.prompt.format(source=source) for source in sources]
        if tokenizer.chat_template:
            turns = [[{"role": "user", "content": text}] for text in texts]
            prompts = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        else:
            prompts = tokenizer(texts)["input_ids"]
        pairs = list(zip(prompts, tokenizer(targets, add_special_tokens=False)["input_ids"], strict=True))
        end = tokenizer.eos_token_id
        inputs = {
            "input_ids": _padded([prompt + reply for prompt, reply in pairs], end),
            "attention_mask": _padded([[1] * len(prompt + reply) for prompt, reply in pairs], 0),
        }
        labels = [[IGNORED] * (len(prompt) - 1) + [*reply, end] for prompt, reply in pairs]
        return inputs, _padded(labels, IGNORED)

    def _seq2seq_batch(self, sources: list[str], targets: list[str]) -> tuple[dict[str, Any], torch.Tensor]:
        prefixed = [self.prefix + source for source in sources]
        inputs = dict(self.tokenizer(prefixed, text_target=targets, padding=True, return_tensors="pt"))
        labels = inputs.pop("labels")
        inputs["decoder_input_ids"] = self.model.prepare_decoder_input_ids_from_labels(labels)
        return inputs, labels.masked_fill(labels == self.tokenizer.pad_token_id, IGNORED)


def _padded(rows: list[list[int]], value: int) -> torch.Tensor:
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=value)


def ctranslate2_routes(loop: Loop, folder: Path, compute_type: str) -> Iterator[tuple[str, Route]]:
    """Each way to share the cores among replicas, at each batch size."""
    import ctranslate2

    def losses(translator: Any, tokens: int, sources: list[str], targets: list[str]) -> list[float]:
        ids = loop.tokenizer([loop.prefix + source for source in sources], text_target=targets)
        sides = ids["input_ids"], [row[:-1] for row in ids["labels"]]
        pieces = ([loop.tokenizer.convert_ids_to_tokens(row) for row in side] for side in sides)
        results = translator.score_batch(*pieces, max_batch_size=tokens, batch_type="tokens")
        return [-np.mean(result.log_probs) for result in results]

    for replicas in {1, available_cores()}:
        threads = {"inter_threads": replicas, "intra_threads": available_cores() // replicas}
        translator = ctranslate2.Translator(str(folder), compute_type=compute_type, **threads)
        for tokens in CTRANSLATE2_BATCH_TOKENS:
            name = f"CTranslate2 in {compute_type}: replicas {replicas}, batches of {tokens:,} tokens"
            yield name, partial(losses, translator, tokens)


def _timed(route: Route, pairs: Sequence[corpora.Pair]) -> tuple[float, np.ndarray]:
    sources, targets = map(list, zip(*pairs, strict=True))
    route(sources[:WARM_UP_PAIRS], targets[:WARM_UP_PAIRS])
    began, losses = time.perf_counter(), route(sources, targets)
    return time.perf_counter() - began, np.asarray(losses)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--pairs", type=int, default=1000, help="taken evenly from the whole corpus")
    parser.add_argument("--rounds", type=int, default=3)


def run(arguments: argparse.Namespace, work: Path) -> None:
    given, loop = corpora.read_pairs(arguments.sides), Loop(arguments.model)
    pairs = given[:: max(len(given) // arguments.pairs, 1)][: arguments.pairs]
    wording = {"source_prefix": loop.prefix} if loop.has_encoder else {"prompt": loop.prompt}
    scorer = corpusscore.Scorer(arguments.model, device="cpu", precision="fp32", progress=False, **wording)
    routes: dict[str, Route] = {"corpusscore": lambda *sides: scorer.score(*sides).loss}
    peers: list[Iterable[tuple[str, Route]]] = [
        [(f"transformers, batches of {size}", partial(loop.losses, size)) for size in LOOP_BATCH_PAIRS]
    ]
    if loop.has_encoder:
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(arguments.model).convert(str(work / "converted"))
        peers += [ctranslate2_routes(loop, work / "converted", kind) for kind in ("float32", "int8")]
    for settings in peers:  # each at those that win a short trial
        routes.update([min(settings, key=lambda route: _timed(route[1], pairs[:TRIAL_PAIRS])[0])])
    seconds, losses = dict.fromkeys(routes, np.inf), {}
    for _, name in product(range(arguments.rounds), routes):
        spent, losses[name] = _timed(routes[name], pairs)
        seconds[name] = min(seconds[name], spent)
    print_header("Route", "Pairs a second", "Time taken", "Mean error", "Largest error")
    for name, spent in seconds.items():
        errors = np.abs(losses[name] - losses["corpusscore"])
        speed = f"{len(pairs) / spent:.1f}", f"{spent / seconds['corpusscore']:.2f}"
        print_row(name, *speed, f"{errors.mean():.6f}", f"{errors.max():.6f}")
