"""The losses under one checkpoint, timed on each of our routes, by transformers and by CTranslate2.

The comparison favours the peers: their time leaves out tokenising and padding, and ours includes them.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sentencepiece
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import corpusscore
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference import engine
from corpusscore.model.inference.routes import best_route, plain_route
from corpusscore.model.loading import load_translator
from corpusscore.text.ragged import Ragged
from proof.corpus import MadeUpCorpus
from proof.meter import Reading, metered

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
# The tokenizer is learnt from so many pairs.
TOKENIZER_PAIRS = 20_000
# transformers holds a batch's logits whole: as they come, in fp32, and as log-probabilities.
BYTES_PER_LOGIT = 12
IGNORED = -100
# The most tokens on a side of a peer's batch.
TRANSFORMERS_TOKENS, CTRANSLATE2_TOKENS = 32_768, 16_384


@dataclass(frozen=True)
class Timing:
    """One route or peer on some pairs."""

    name: str
    reading: Reading
    losses: np.ndarray | None = None  # each pair's mean, where it is comparable


def train_tokenizer(corpus: MadeUpCorpus, work: Path, pieces: int) -> Path:
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus.sources[:TOKENIZER_PAIRS] + corpus.targets[:TOKENIZER_PAIRS]),
        model_prefix=str(work / "pieces"),
        model_type="bpe",
        vocab_size=pieces,
        character_coverage=1.0,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    return work / "pieces.model"


def time_routes(
    folder: Path, corpus: MadeUpCorpus, hardware: Hardware, trial: int, seconds: float
) -> list[Timing]:
    """`Scorer` on its best route, and then on any other. They get the pairs that take the first `seconds`."""
    options = {"device": hardware.devices[0], "precision": hardware.precision, "workers": hardware.workers}
    timings: list[Timing] = []
    plain = plain_route(hardware.devices[0])
    for choose in (best_route, lambda *_: plain):
        with patch.object(engine, "best_route", choose):
            scorer = corpusscore.Scorer(folder, **LANGUAGES, **options, progress=False)
        for _ in ("warm-up and hardware check", "trial"):
            with metered(hardware) as tried:
                scorer.score(corpus.sources[:trial], corpus.targets[:trial])
        if not timings:
            pairs = max(int(trial * seconds / tried.seconds), trial)
        with metered(hardware) as reading:
            losses = scorer.score(corpus.sources[:pairs], corpus.targets[:pairs]).loss.to_numpy()
        route, cause = scorer._stream.engine.route, scorer._stream.engine.stock_cause
        timings.append(
            Timing(f"`Scorer`, {route}" + (f", because {cause}" if cause else ""), reading, losses)
        )
        del scorer
        torch.cuda.empty_cache()
        if route == plain:
            break
    return timings


def encode(folder: Path, corpus: MadeUpCorpus, pairs: int) -> Encoded:
    return load_translator(folder, **LANGUAGES).tokenizer.encode(
        corpus.sources[:pairs], corpus.targets[:pairs]
    )


def time_ctranslate2(folder: Path, encoded: Encoded, hardware: Hardware) -> Timing:
    """Only the time: its converter leaves Marian's pad out of the softmax, so the losses differ."""
    import ctranslate2

    converted = ctranslate2.converters.TransformersConverter(str(folder)).convert(str(folder / "converted"))
    tokens = np.array(json.loads(Path(converted, "shared_vocabulary.json").read_bytes()), object)
    kind = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}[hardware.precision]
    index = torch.device(hardware.devices[0]).index or 0
    translator = ctranslate2.Translator(
        converted, hardware.device_type, device_index=index, compute_type=kind, intra_threads=hardware.workers
    )
    sides = encoded.source, encoded.target.trimmed(head=1, tail=1)
    sources, targets = (
        [row.tolist() for row in np.split(tokens[each.values], each.starts[1:-1])] for each in sides
    )
    options = {"max_batch_size": min(hardware.batch_tokens // 2, CTRANSLATE2_TOKENS), "batch_type": "tokens"}
    translator.score_batch(sources[:64], targets[:64], **options)
    with metered(hardware) as reading:
        translator.score_batch(sources, targets, **options)
    return Timing("CTranslate2, already tokenised", reading)


@torch.inference_mode()
def time_transformers(folder: Path, encoded: Encoded, hardware: Hardware) -> Timing:
    from transformers import AutoModelForSeq2SeqLM

    device, budget = hardware.devices[0], min(hardware.batch_tokens // 2, TRANSFORMERS_TOKENS)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=hardware.dtype).to(device)
    if hardware.device_type == "cuda":
        room = torch.cuda.mem_get_info(device)[0] // 2
        budget = min(budget, room // (BYTES_PER_LOGIT * model.config.vocab_size))
    groups, pad = list(_sorted_batches(encoded, budget)), model.config.pad_token_id
    batches = [
        [_padded(side.select(rows), pad) for side in (encoded.source, encoded.target)] for rows in groups
    ]

    def mean_losses(*batch: Tensor) -> Tensor:
        source, target = (side.to(device, non_blocking=True) for side in batch)
        logits = model(source, source != pad, decoder_input_ids=target[:, :-1], use_cache=False).logits
        labels = target[:, 1:].masked_fill(target[:, 1:] == pad, IGNORED)
        labels[:, : encoded.target_prefix - 1] = IGNORED
        losses = functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / (labels != IGNORED).sum(1)

    with torch_settings(hardware.workers):
        mean_losses(*batches[0]).cpu()
        with metered(hardware) as reading:
            losses = torch.cat([mean_losses(*batch) for batch in batches]).cpu().numpy()
    return Timing(
        "transformers, sorted, already tokenised", reading, losses[np.argsort(np.concatenate(groups))]
    )


def _sorted_batches(encoded: Encoded, tokens: int) -> Iterator[np.ndarray]:
    """Row numbers, longest first, in batches of at most so many padded tokens on each side."""
    lengths = np.maximum(encoded.source.lengths, encoded.target.lengths)
    order = np.argsort(-lengths)
    while len(order):
        rows, order = np.split(order, [max(tokens // lengths[order[0]], 1)])
        yield rows


def _padded(rows: Ragged, pad: int) -> Tensor:
    return pad_sequence(torch.from_numpy(rows.values).long().split(rows.lengths.tolist()), True, pad)
