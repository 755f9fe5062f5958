"""Signals from a pretrained multilingual encoder: how alike the sentences are, and their tokens."""

import re
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.measurements import Measurements, WordClues
from corpusscore.rank.signals.texts import SIDES, Pairs
from corpusscore.text.ragged import Floats, Ragged, Starts

# Tokens are matched in two layers, at these shares of the depth. The first knows more of single words, and
# the second of what the sentence is about.
LAYERS = {"match": 2 / 3, "late_match": 1.0}
WINDOW_WORDS = 4
# Pairs whose sides are crossed to find what unrelated sentences get.
CHANCE_PAIRS = 64
# Pairs whose tokens' states are held at a time.
BLOCK_PAIRS = 512
# The states of the latest sentences are kept, so that fitting, the self-test and scoring share them. For
# LaBSE this many tokens take 400 MB.
KEPT_TOKENS = 2**17
# An encoder is wide, so on a CPU larger batches only add padding.
MAX_CPU_BATCH_TOKENS = 1024
# What encoders with several prompts call the one for comparing two sentences, the most fitting first.
SYMMETRIC_PROMPTS = ("BitextMining", "STS", "text-matching")


class _Sentence(NamedTuple):
    vector: Floats  # of length 1
    states: NDArray[np.float16]  # [layers, tokens, width], each of length 1
    sizes: list[int]  # the characters of each token, and then those beyond the encoder's length limit


class Encoder:
    """A sentence-transformers model. `chance` has what unrelated sentences get, which is rescaled to 0."""

    def __init__(self, name: str, hardware: Hardware, chance: Mapping[str, float] | None = None) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise ModelError("--encoder needs one more package: pip install sentence-transformers") from None
        try:
            self._model = SentenceTransformer(name, device=hardware.devices[0]).eval()
        except Exception as error:  # the hub, the tokenizer and the weights each raise their own kinds
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"cannot load the encoder {name!r}: {cause} "
                "--encoder takes the Hugging Face name or the folder of a sentence-transformers model."
            ) from error
        self.chance = dict(chance or {})
        self._hardware = hardware
        self._prompt = _prompt_of(self._model, name)
        self._kept: OrderedDict[str, _Sentence] = OrderedDict()
        # A model of static embeddings has no layers, and gives only the sentences' similarity.
        self._has_layers = hasattr(self._model[0], "auto_model") and self._model.tokenizer.is_fast
        if self._has_layers:
            self._model[0].auto_model.config.output_hidden_states = True
            self._model[0].register_forward_hook(_keep_layers)
            # The tokens of prompt and template before a sentence and after it are those that two share.
            one, other = (ids for ids, _, _ in self._forward(["a", "7"]))
            self._head, self._tail = _common_start(one, other), _common_start(one[::-1], other[::-1])

    def calibrate(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Measure `chance` on the first of these pairs. It differs widely between encoders."""
        one, other = self._encode(sources[:CHANCE_PAIRS]), self._encode(targets[:CHANCE_PAIRS])
        if len(one) < 2:
            self.chance = {"similarity": 0.0}
            return
        cosines = np.stack([each.vector for each in one]) @ np.stack([each.vector for each in other]).T
        self.chance = {"similarity": float(np.median(cosines[~np.eye(len(one), dtype=bool)]))}
        if self._has_layers:
            matches = [side for pair in map(_best_matches, one, other[1:]) for side in pair]
            self.chance |= dict(zip(LAYERS, np.nanmean(np.hstack(matches), axis=1).tolist(), strict=True))

    def measure(self, pairs: Pairs, measured: Measurements) -> Measurements:
        """`measured`, with each pair's `similarity`, and each word's best matches on the other side."""
        cosines: list[float] = []
        matches: tuple[list[Floats], list[Floats]] = [], []
        sizes: tuple[list[list[int]], list[list[int]]] = [], []
        for first in range(0, len(measured), BLOCK_PAIRS):
            sources, targets = (side[first : first + BLOCK_PAIRS] for side in pairs)
            sentences = self._encode([*sources, *targets])
            for pair in zip(sentences[: len(sources)], sentences[len(sources) :], strict=True):
                cosines.append(float(pair[0].vector @ pair[1].vector))
                for side, found in enumerate(_best_matches(*pair)):
                    matches[side].append(found)
                    sizes[side].append(pair[side].sizes)
        measured = measured.with_more(
            {"similarity": self._above_chance("similarity", np.array(cosines, np.float32))},
            self._word_clues(measured.source, sizes[0], matches[0]),
            self._word_clues(measured.target, sizes[1], matches[1]),
        )
        return measured.with_more(match_signals(measured), {}, {})

    def _word_clues(self, words: WordClues, sizes: list[list[int]], matches: list[Floats]) -> Columns:
        if not matches or not LAYERS.keys() <= self.chance.keys():
            return {}
        tokens = Ragged.of(sizes)
        return {
            name: self._above_chance(name, words.average_tokens(tokens, values))
            for name, values in zip(LAYERS, np.hstack(matches), strict=True)
        }

    def _above_chance(self, name: str, cosines: Floats) -> Floats:
        """Rescaled so that unrelated sentences get 0, and equal ones still 1."""
        return (cosines - self.chance[name]) / max(1 - self.chance[name], 0.01)

    def _encode(self, texts: Sequence[str]) -> list[_Sentence]:
        """Each distinct text goes through the model once, unless it is still kept."""
        new = [text for text in dict.fromkeys(texts) if text not in self._kept]
        hardware = self._hardware
        reduced = torch.autocast(hardware.device_type, hardware.dtype, enabled=hardware.precision != "fp32")
        with torch_settings(hardware.workers), torch.inference_mode(), reduced:
            self._kept.update(self._run_layers(new) if self._has_layers else self._run_whole(new))
        sentences = [self._kept[text] for text in texts]
        for text in texts:
            self._kept.move_to_end(text)
        tokens = sum(len(sentence.sizes) + 1 for sentence in self._kept.values())
        while tokens > KEPT_TOKENS:
            tokens -= len(self._kept.popitem(last=False)[1].sizes) + 1
        return sentences

    def _run_whole(self, texts: list[str]) -> Iterator[tuple[str, _Sentence]]:
        vectors = self._model.encode(
            texts, prompt=self._prompt, normalize_embeddings=True, show_progress_bar=False
        )
        for text, vector in zip(texts, vectors, strict=True):
            yield text, _Sentence(vector, np.zeros((len(LAYERS), 0, 0), np.float16), [])

    def _run_layers(self, texts: list[str]) -> Iterator[tuple[str, _Sentence]]:
        if not texts:
            return
        prompt, limit = self._prompt, self._model.max_seq_length
        prompted = [prompt + text for text in texts]
        offsets = self._model.tokenizer(
            prompted, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        offsets = [[span for span in spans if span[1] > len(prompt)] for spans in offsets]
        for rows in self._batches([min(self._head + len(spans) + self._tail, limit) for spans in offsets]):
            for row, (ids, vector, states) in zip(
                rows, self._forward([texts[row] for row in rows]), strict=True
            ):
                tokens, spans = range(self._head, len(ids) - self._tail), offsets[row]
                # A template may split the first word in another way, so an uncut text is paired from its end.
                step = -1 if len(ids) < limit else 1
                paired = list(zip(tokens[::step], spans[::step], strict=False))[::step]
                yield texts[row], _sentence(prompted[row], paired, vector, states)

    def _forward(self, texts: list[str]) -> Iterator[tuple[list[int], Floats, Floats]]:
        """Each text's ids, vector and states, from one batch of `encode`, which knows how the model reads."""
        outputs = self._model.encode(
            texts, prompt=self._prompt, output_value=None, batch_size=len(texts), show_progress_bar=False
        )
        masks, ids, vectors, states = (
            torch.stack([output[name] for output in outputs]).cpu()
            for name in ("attention_mask", "input_ids", "sentence_embedding", "matched_layers")
        )
        vectors = torch.nn.functional.normalize(vectors.float())
        for row, real in enumerate(masks.bool()):
            yield ids[row, real].tolist(), vectors[row].numpy(), states[row][:, real].float().numpy()

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Rows of like length, up to the budget of padded tokens."""
        budget = self._hardware.batch_tokens
        if self._hardware.device_type == "cpu":
            budget = min(budget, MAX_CPU_BATCH_TOKENS)
        order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
        while order:
            size = max(budget // max(lengths[order[0]], 1), 1)
            yield order[:size]
            order = order[size:]


def _prompt_of(model: Any, name: str) -> str:
    """What the model wants before each of two sentences that are to be compared."""
    for key in (*SYMMETRIC_PROMPTS, model.default_prompt_name):
        if prompt := model.prompts.get(key):
            return prompt
    # E5 and the models tuned from it say so only in their cards.
    card = getattr(model, "_model_card_text", None) or ""
    return "query: " if '"query: "' in card or re.search(r"\be5-(small|base|large)(-v2)?/?$", name) else ""


def _keep_layers(module: torch.nn.Module, args: tuple, features: Any) -> None:
    """Leave only the `LAYERS` among a batch's features, as [texts, layers, tokens, width]."""
    layers = features.pop("all_layer_embeddings")
    chosen = [layers[round(depth * (len(layers) - 1))] for depth in LAYERS.values()]
    features["matched_layers"] = torch.stack(chosen, dim=1)


def _common_start(one: list[int], other: list[int]) -> int:
    return next((at for at, ids in enumerate(zip(one, other, strict=False)) if ids[0] != ids[1]), 0)


def match_signals(measured: Measurements) -> Columns:
    """Each side's mean match, and that of its worst few words. NaN for a side that was not matched."""
    signals = {}
    for side, words in zip(SIDES, (measured.source, measured.target), strict=True):
        if "match" in words.clues:
            for name in LAYERS:
                signals[f"{side}_{name}"] = _lowest_means(words.clues[name], words.starts, sys.maxsize)
            signals[f"{side}_worst_match"] = _lowest_means(words.clues["match"], words.starts, WINDOW_WORDS)
    return signals


@compiled()
def _lowest_means(values: Floats, starts: Starts, window: int) -> Floats:
    """Each row's lowest mean of `window` neighbouring values, or of all if they are fewer, less any NaN."""
    lowest = np.full(len(starts) - 1, np.nan, np.float32)
    for row in range(len(lowest)):
        own = values[starts[row] : starts[row + 1]]
        own = own[np.isfinite(own)]
        size = min(window, len(own))
        for first in range(len(own) - size + 1 if size else 0):
            mean = own[first : first + size].mean()
            lowest[row] = min(lowest[row], mean) if first else mean
    return lowest


def _sentence(text: str, paired: list[tuple[int, Any]], vector: Floats, states: Floats) -> _Sentence:
    """A sentence of these tokens, each with its span of the text."""
    spans = {token: (start, end) for token, (start, end) in paired if end > start}
    tokens, sizes = list(spans), [len(text[start:end].strip()) for start, end in spans.values()]
    beyond = len("".join(text[spans[tokens[-1]][1] :].split())) if tokens else 0
    own = states[:, tokens]
    if len(tokens) > 1:
        # What all of a sentence's tokens share is mostly its language.
        own = own - own.mean(axis=1, keepdims=True)
    own /= np.linalg.norm(own, axis=2, keepdims=True) + 1e-6
    return _Sentence(vector, own.astype(np.float16), [*sizes, beyond] if beyond else sizes)


def _best_matches(one: _Sentence, other: _Sentence) -> tuple[Floats, Floats]:
    """For each side, every token's highest cosine with a token of the other: [layers, sizes].

    It is NaN for the text beyond the length limit, and for a side whose partner was cut there.
    """
    cosines = one.states.astype(np.float32) @ other.states.astype(np.float32).transpose(0, 2, 1)
    found = []
    for own, partner, axis in ((one, other, 2), (other, one, 1)):
        matches = np.full((len(LAYERS), len(own.sizes)), np.nan, np.float32)
        if cosines.size and len(partner.sizes) == partner.states.shape[1]:
            matches[:, : own.states.shape[1]] = cosines.max(axis)
        found.append(matches)
    return found[0], found[1]
