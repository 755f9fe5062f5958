"""The choices that decide a run's table, from options and from a YAML file."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from corpusscore.arguments import suggestion
from corpusscore.errors import UsageError
from corpusscore.options import Options, option, option_name, repeated
from corpusscore.recipe import PRESETS, Recipe, recipe_for

_MAX_YAML_VALUES = 1_000_000
# The key of a config file that lists the input, and is no setting.
CORPORA = "corpora"
RECOMMENDED_ENCODER = "sentence-transformers/LaBSE"
# The value of `tokenizer` for text that is already split into the model's tokens.
NO_TOKENIZER = "none"


@dataclass(frozen=True)
class Settings(Options):
    """What decides a run's table. Hardware is no part of it, since a run may change machines."""

    model: str | None = option(
        "a folder from `corpusscore train`, a CTranslate2 folder, or the folder or Hugging Face name of a "
        "translation model or a causal language model",
        heading="model",
        filled=True,
    )
    reverse_model: str | None = option(
        "a pretrained model from target to source, beside --model", "MODEL", filled=True
    )
    source_prefix: str | None = option(
        'text to put before each source, such as "translate English to German: " for T5', "TEXT"
    )
    prompt: str | None = option(
        "what a decoder-only model reads before the target: a template with {source}, and perhaps "
        "{source_lang} and {target_lang}. A model with a chat template has a default",
        "TEXT",
        filled=True,
    )
    tokenizer: tuple[str, ...] = repeated(
        "for a CTranslate2 folder: a SentencePiece model, a tokenizer.json, a folder, a Hugging Face name, "
        f'or "{NO_TOKENIZER}" for text that is already split into tokens. Two stand for source and target',
        "FILE|NAME",
        filled=True,
    )
    max_length: int | None = option(
        "the most words on a side of a record (default: 100,000). Under a checkpoint, and in loss and "
        "diagnose, the most tokens, the end token included. A longer side is never cut: its pair is left "
        "out as too_long",
        "N",
        minimum=2,
    )
    preset: str = option(
        "how large a model to train, and for how long",
        default="default",
        heading="fitting",
        choices=PRESETS,
        unset=True,
    )
    seed: int = option(
        "the same input and seed give the same table", "N", 0, minimum=0, maximum=2**32 - 1, unset=True
    )
    sample_pairs: int | None = option("fit on at most this many pairs (default: the preset's)", "N")
    group_by: str | None = option(
        "compare each pair with those of its own group; a column of URLs groups by host",
        "COLUMN",
        filled=True,
        prepare=lambda column: str(column) if isinstance(column, Integral) else column,
    )
    encoder: str | None = option(
        f"match meanings with a multilingual sentence encoder: use {RECOMMENDED_ENCODER}", "NAME", filled=True
    )
    recipe: Mapping[str, Any] = field(default_factory=dict)  # overrides of the preset's `Recipe`

    def __post_init__(self) -> None:
        if len(self.tokenizer) > 2:
            raise UsageError(
                "--tokenizer takes one file or name for both sides, or the source's and then the target's, "
                f"not {self.tokenizer!r}."
            )
        recipe_for(self.preset, "cpu").overridden(self.recipe)  # refuses a recipe that makes no sense

    def to_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "tokenizer": list(self.tokenizer), "recipe": dict(self.recipe)}


def read_yaml(path: Path, *, as_text: bool = False) -> Any:
    """The content of a config file. `as_text` leaves each value as written, or Norwegian would be False."""
    import yaml

    try:
        stored = yaml.load(path.read_bytes(), yaml.BaseLoader if as_text else yaml.SafeLoader)
    except OSError as error:
        raise UsageError(f"cannot read the config file {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deep for a config file.") from None
    values = [stored]
    for value in values:  # an alias counts each time that it is used
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(values) > _MAX_YAML_VALUES:
            raise UsageError(f"{path} refers to itself, or has over {_MAX_YAML_VALUES:,} values.")
    return stored


def read_config(path: Path, options: Collection[str]) -> dict[str, Any]:
    """The settings in a config file, each checked.

    The command's other `options` are refused: they describe one corpus or machine, and a file serves many.
    """
    stored = read_yaml(path)
    if not isinstance(stored, dict | None):
        raise UsageError(f"{path} must hold `name: value` lines, such as `preset: fast`.")
    declared = {each.name: each for each in Settings.declared()}
    values = _tidied(stored or {}, texts=[name for name, each in declared.items() if each.kind is str])
    values.pop(CORPORA, None)
    for name in values.keys() & set(options) - declared.keys():
        raise UsageError(f"{path}: {name} is not a setting of a config file; give it as {option_name(name)}.")
    _check_names(values, Settings, f"{path}: unknown setting")
    recipe = values.pop("recipe", {})
    if not isinstance(recipe, Mapping):
        raise UsageError(f"{path}: recipe must hold indented `name: value` lines.")
    _check_names(recipe, Recipe, f"{path}: unknown recipe setting")
    checked = {name: declared[name].checked(value, f"{path}: {name}") for name, value in values.items()}
    return checked | {"recipe": recipe}


def _tidied(stored: Any, texts: Collection[str] = ()) -> Any:
    """The YAML with `_` for `-` in names, and `3e-4` as a number, which YAML 1.1 reads as text."""
    if isinstance(stored, dict):
        given = {str(name).replace("-", "_"): value for name, value in stored.items() if value is not None}
        return {name: value if name in texts else _tidied(value) for name, value in given.items()}
    if isinstance(stored, str) and re.fullmatch(r"[0-9]+(\.[0-9]*)?[eE][+-]?[0-9]{1,2}", stored):
        stored = float(stored)
    return int(stored) if isinstance(stored, float) and stored.is_integer() else stored


def _check_names(names: Iterable[str], record: type, complaint: str) -> None:
    known = [each.name for each in dataclasses.fields(record)]
    for name in names:
        if name not in known:
            raise UsageError(f"{complaint} {name!r}. {suggestion(name, known)}")
