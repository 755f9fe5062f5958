"""The format version of runs and models, and the upgrade of what earlier formats stored.

A file's content is upgraded as it is loaded, by its version number, so other code knows one format only.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from corpusscore.errors import ModelError

# Raised whenever an earlier release could misread a folder. Each file that changes gets a step below.
FORMAT_VERSION = 3

Stored = dict[str, Any]


def upgrade(name: str, stored: Any, version: int | None) -> Any:
    """The content of the file with this name, as the present format has it. A missing file's is None."""
    for old in range(version or FORMAT_VERSION, FORMAT_VERSION):
        if step := _STEPS.get((name, old)):
            stored = step(stored)
    return stored


def model_version(folder: Path) -> int | None:
    """The format of a model's folder, or None for one that is still being written."""
    path = folder / "judge.json"
    try:
        version = int(json.loads(path.read_bytes())["format_version"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise ModelError(f"{path} is damaged. Copy or train the model again.") from None
    if version > FORMAT_VERSION:
        raise ModelError(f"{folder} was written by a later corpusscore. Upgrade, to open it.")
    return version


def _run_from_1(run: Stored) -> Stored:
    added: Stored = {"corpora": [], "language_pairs": [], "fits": [], "noise_left": None, "checksums": {}}
    return {"files": [], **added, **run}


def _run_from_2(run: Stored) -> Stored:
    signature = run["signature"]
    signature["settings"] = {"prompt": None, "tokenizer": [], **signature["settings"]}
    for corpus in filter(None, (signature["input"], signature["trusted"])):
        corpus["options"] = {"quoting": None, "inline_codes": None, **corpus["options"]}
        # Format 1 did not store how the input was read, and `learn` made format 2 of it without that.
        _reading_from_2(corpus.setdefault("resolved", None) or {})
    added: Stored = {"learnt": None, "encoder_advice": "", "gaps": []}
    return {**added, **run, "signature": {"route": None, **signature}}


def _reading_from_2(resolved: Stored) -> None:
    """The files of WMT, and those within a zip, are stored as any others are."""
    if files := resolved.pop("files", None):
        resolved |= files[0] if len(files) == 1 else {"source": files[0], "target": files[1]}
    if resolved.get("source", {}).get("member"):
        resolved["members"] = [resolved[side]["member"] for side in ("source", "target")]
    for part in resolved.get("parts", {}).values():
        _reading_from_2(part)


def _judge_from_1(judge: Stored) -> Stored:
    origin = judge["origin"]
    # It has no cut of its own, and gets a lenient one.
    origin |= {"offset": -1.0, "encoder_chance": {"similarity": origin["encoder_chance"]}}
    return judge


def _guards_from_1(_: None) -> Stored:
    alphabet: Stored = {"counts": {}, "contexts": []}
    return {"alphabets": [alphabet, alphabet], "translated_words": [], "languages": [None, None]}


def _guards_from_2(guards: Stored) -> Stored:
    """Words give way to their hashes. The wordings are left out, since they need not be a model's."""
    from corpusscore.text.words import split_words

    sides = guards.get("chatter", [{"lengths": {}}] * 2)
    unlearnt = {"templates": [], "stock": [], "by_model": False}
    chatter = [{"lengths": side["lengths"], **unlearnt} for side in sides]
    weights = dict.fromkeys(map(str, split_words(guards["translated_words"]).forms.tolist()), 1.0)
    words = {"weights": weights, "unseen": 0.0, "titles": True}
    unknown: Stored = {"language": None, "counts": {}, "usual": 0.0}
    letters = [
        {**side, "counts": alphabet["counts"], "trigrams": side["counts"], "scripts": []}
        | ({} if side["counts"] else {"limit": None})
        for alphabet, side in zip(
            guards["alphabets"], (each or unknown for each in guards["languages"]), strict=True
        )
    ]
    return {"letters": letters, "chatter": chatter, "translated_words": words}


_STEPS: dict[tuple[str, int], Callable[[Any], Any]] = {
    ("run.json", 1): _run_from_1,
    ("run.json", 2): _run_from_2,
    ("judge.json", 1): _judge_from_1,
    ("judge.json", 2): lambda judge: {**judge, "origin": {**judge["origin"], "read_as": []}},
    ("guards.json", 1): _guards_from_1,
    ("guards.json", 2): _guards_from_2,
    ("statistics.safetensors", 1): lambda arrays: {**arrays, "near": np.zeros(0, np.uint64)},
}
