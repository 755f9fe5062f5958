"""A sentence encoder that only sentence-transformers can run, with the interface of `MatchingEngine`."""

from collections.abc import Mapping
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from xxhash import xxh3_128

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.model.batch import PackedSide
from corpusscore.model.inference.batching import plan_batches
from corpusscore.model.inference.matching import MAX_CPU_BATCH_TOKENS
from corpusscore.model.pretrained.files import first_line
from corpusscore.model.sentence_encoder import (
    LAYERS,
    SentencePairs,
    Sentences,
    match,
    matched_depths,
    prompt_of,
)
from corpusscore.parallel import stop_if_unwanted
from corpusscore.text.hashing import Keys
from corpusscore.text.ragged import Floats, Ragged, starts_of


class OtherEncoder:
    """A sentence-transformers model. One of static embeddings has no layers, and then no `tokenizer`."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise ModelError(
                f"The encoder {name} needs one more package: pip install sentence-transformers"
            ) from None
        try:
            model = self._model = SentenceTransformer(name, device=hardware.devices[0]).eval()
        except Exception as error:  # the hub, the tokenizer and the weights each raise their own kinds
            raise ModelError(
                f"cannot load the encoder {name!r}: {first_line(error)}. "
                "--encoder takes the Hugging Face name or the folder of a sentence-transformers model."
            ) from error
        card = getattr(model, "_model_card_text", None) or ""
        self._prompt = prompt_of(name, model.prompts, model.default_prompt_name, card)
        self._hardware, self._turn, digest = hardware, Lock(), xxh3_128(self._prompt.encode())
        for tensor in model.state_dict().values():  # the library does not tell which files it read
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
        self.files_hash = digest.hexdigest()
        self._width = len(model.encode("a", show_progress_bar=False))
        self.tokenizer, self.max_tokens = None, 1
        if hasattr(model[0], "auto_model") and model.tokenizer.is_fast:
            self.tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            model[0].auto_model.config.output_hidden_states = True
            model[0].register_forward_hook(_keep_layers)
            # The tokens of prompt and template before a sentence and after it are those that two share.
            one, other = (
                each["input_ids"][each["attention_mask"].bool()].tolist() for each in self._run(["a", "7"])
            )
            self._head, self._tail = _common_start(one, other), _common_start(one[::-1], other[::-1])
            self.max_tokens = model.max_seq_length - self._head - self._tail

    def matches(self, pairs: SentencePairs, texts: Mapping[int, str]) -> Floats:
        """The results of `match`. `texts` has each sentence under its key."""
        hardware, on_cpu = self._hardware, self._hardware.device_type == "cpu"
        budget = min(hardware.batch_tokens, MAX_CPU_BATCH_TOKENS) if on_cpu else hardware.batch_tokens
        batches, results = plan_batches(*pairs.stack_lengths, budget, taper=1), []
        encode, name = partial(self.encode, texts), self.files_hash if on_cpu and self.tokenizer else ""
        with self._turn, torch_settings(hardware.workers), torch.inference_mode():
            for rows in batches:
                stop_if_unwanted()
                results.append(match(pairs.select(rows), encode, self._width, name).cpu().numpy())
        order = np.concatenate(batches)
        found = Ragged(np.concatenate(results), starts_of(pairs.result_lengths[order]))
        return found.select(np.argsort(order)).values

    def encode(self, texts: Mapping[int, str], ids: Ragged, keys: Keys) -> Sentences:
        outputs = self._run([texts[key] for key in keys.tolist()])
        vectors = torch.stack([output["sentence_embedding"] for output in outputs]).float()
        states = vectors.new_zeros(len(keys), len(LAYERS), 1)
        if self.tokenizer:
            states = torch.cat(list(map(self._own_states, outputs, ids.lengths.tolist()))).float()
        return Sentences.of(vectors, states, PackedSide.of(ids, vectors.device), ids.starts)

    def _own_states(self, output: Mapping[str, torch.Tensor], tokens: int) -> torch.Tensor:
        """A template may split the first word in another way, so the tokens are counted from the end."""
        states = output["matched_layers"][output["attention_mask"].bool()]
        end = len(states) - self._tail
        return states[torch.arange(end - tokens, end, device=states.device).clamp(min=0)]

    def _run(self, texts: list[str]) -> list[Mapping[str, torch.Tensor]]:
        """Each text's features, from one batch of `encode`, which knows how the model reads."""
        hardware = self._hardware
        encode = partial(
            self._model.encode, texts, prompt=self._prompt, batch_size=len(texts), show_progress_bar=False
        )
        with torch.autocast(hardware.device_type, hardware.dtype, enabled=hardware.precision != "fp32"):
            if self.tokenizer:
                return encode(output_value=None)
            return [{"sentence_embedding": vector} for vector in encode(convert_to_tensor=True)]


def _keep_layers(module: torch.nn.Module, args: tuple, features: Any) -> None:
    """Leave only the `LAYERS` among a batch's features, as [texts, tokens, layers, width]."""
    layers = features.pop("all_layer_embeddings")
    features["matched_layers"] = torch.stack([layers[depth] for depth in matched_depths(len(layers) - 1)], 2)


def _common_start(one: list[int], other: list[int]) -> int:
    return next((at for at, ids in enumerate(zip(one, other, strict=False)) if ids[0] != ids[1]), 0)
