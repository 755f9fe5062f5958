"""A CTranslate2 model's tokens, and the control tokens that its config puts around a sentence."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:  # a worker that only tokenises has no use for torch
    from torch import Tensor

    from corpusscore.model.pretrained.files import Checkpoint

# What the commonest ways of splitting words put on a token: SentencePiece, subword-nmt, OpenNMT's tokenizer
# and byte-level BPE.
MARKERS = ("▁", "@@", "￭", "Ġ")
# A vocabulary uses a marker if this share of its tokens has it.
MARKED_SHARE = 0.05


@dataclass(frozen=True)
class Controls:
    """The control tokens, under their names in config.json."""

    unk_token: str
    bos_token: str
    eos_token: str
    decoder_start_token: str | None  # None if the user must put it before each target
    add_source_bos: bool
    add_source_eos: bool

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Raises ValueError if one is missing, since no default would suit every toolkit."""
        for field in fields(cls):
            if not isinstance(config.get(field.name, ()), field.type):  # type: ignore[arg-type]
                raise ValueError(f"its config.json has no valid {field.name}")
        return cls(*(config[field.name] for field in fields(cls)))

    @classmethod
    def taken_from(cls, variables: dict[str, "Tensor"]) -> Self:
        """The controls among the variables of an older model.bin, from which they are removed."""
        unknown, begin, end = (
            variables.pop(name).numpy().tobytes().decode() if name in variables else default
            for name, default in (("unk_token", "<unk>"), ("bos_token", "<s>"), ("eos_token", "</s>"))
        )
        start = begin if variables.pop("with_target_bos", True) else end
        added = (bool(variables.pop(name, False)) for name in ("with_source_bos", "with_source_eos"))
        return cls(
            unknown, begin, end, None if variables.pop("user_decoder_start_tokens", False) else start, *added
        )


@dataclass(frozen=True)
class Vocabulary:
    """One side's tokens, in the order of their ids."""

    side: str
    tokens: list[str]
    unknown_token: str

    @cached_property
    def ids(self) -> dict[str, int]:
        """A token that is listed twice has its first id."""
        return {token: id_ for id_, token in reversed(list(enumerate(self.tokens)))}

    @cached_property
    def marker(self) -> str | None:
        """What shows in text that is split into these tokens, unless they are whole words."""
        counts = {marker: sum(marker in token for token in self.tokens) for marker in MARKERS}
        commonest = max(counts, key=counts.__getitem__)
        return commonest if counts[commonest] >= MARKED_SHARE * len(self.tokens) else None

    @property
    def unknown(self) -> int:
        return self.control(self.unknown_token)

    def control(self, token: str) -> int:
        """The id of a token that the model cannot do without. Raises ValueError."""
        if token not in self.ids:
            raise ValueError(f"its {self.side} vocabulary lacks the token {token}")
        return self.ids[token]


def read_vocabulary(files: "Checkpoint", side: str, rows: int, unknown_token: str) -> Vocabulary:
    """The vocabulary of the "source" or the "target", whose embedding table has so many rows."""
    names = (f"{owner}_vocabulary.{suffix}" for owner in ("shared", side) for suffix in ("json", "txt"))
    path = next(filter(None, map(files.find, names)), None)
    if path is None:
        raise files.lacking(f"shared_vocabulary.json or {side}_vocabulary.json", "Copy the whole folder.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
        tokens = json.loads(text) if path.suffix == ".json" else _lines(text)
    except ValueError as error:
        raise files.damaged(path, error) from None
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise files.damaged(path, "it is not a list of tokens")
    if unknown_token not in tokens and len(tokens) == rows - 1:
        tokens.append(unknown_token)  # OpenNMT-tf's last row, which its vocabulary files leave out
    if len(tokens) != rows:
        raise files.damaged(path, f"it has {len(tokens):,} tokens, and the {side} has {rows:,} embeddings")
    return Vocabulary(side, tokens, unknown_token)


def _lines(text: str) -> list[str]:
    """A token may end in a carriage return, so that ends a line only if it ends them all."""
    lines = text.removesuffix("\n").split("\n")
    windows = all(line.endswith("\r") for line in lines[:-1])
    return [line.removesuffix("\r") for line in lines] if windows else lines
