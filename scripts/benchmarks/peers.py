"""OpusFilter 3.3.1, set up to do what `score` and `check` do. It needs an environment of its own:

python -m venv ENV && ENV/bin/pip install 'opusfilter[eflomal]==3.3.1' 'py3langid<0.4'
"""

import json
from pathlib import Path

from benchmarks.processes import Cost, measure
from corpusscore.parallel import available_cores

_MOSES = {"src_tokenizer": ["moses", "en"], "tgt_tokenizer": ["moses", "de"]}
_SCORERS = [
    {"LengthRatioFilter": {"unit": "char"}},
    {"LangidFilter": {"languages": ["en", "de"]}},
    {"SimilarityFilter": {}},
    {"WordAlignFilter": {"model": 3, **_MOSES}},
]
_BAD_CHARACTERS = "[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u2028\\u2029\\ufffd]|[ÂÃ][\\x80-\\xbf]|â€"
# It has no rule for shifts, placeholders or chatter, and its language filters read every line where `check`
# reads a sample. All of those are left out.
_RULES = [
    {"LengthFilter": {"unit": "word", "min_length": 1, "max_length": 512}},
    {"RegExpFilter": {"regexps": _BAD_CHARACTERS}},
    *({f"{name}Filter": {}} for name in ("HtmlTag", "NonZeroNumerals", "Similarity", "Repetition")),
]


def opusfilter_score(environment: Path, files: list[str], folder: Path) -> Cost:
    """Length ratio, language, similarity and eflomal, on English and German."""
    return _run(environment, folder, score={"inputs": files, "output": "scores.jsonl", "filters": _SCORERS})


def opusfilter_check(environment: Path, files: list[str], folder: Path) -> Cost:
    """Duplicates go last, or the rules would see only the first round of a repeated corpus."""
    kept, unique = ([f"{stage}-{name}" for name in files] for stage in ("kept", "unique"))
    rules = {"inputs": files, "outputs": kept, "filters": _RULES, "n_jobs": available_cores()}
    return _run(environment, folder, filter=rules, remove_duplicates={"inputs": kept, "outputs": unique})


def _run(environment: Path, folder: Path, **steps: object) -> Cost:
    listed = [{"type": kind, "parameters": parameters} for kind, parameters in steps.items()]
    (folder / "steps.yaml").write_text(json.dumps({"common": {"output_directory": "."}, "steps": listed}))
    return measure([environment.absolute() / "bin/opusfilter", "--overwrite", "steps.yaml"], folder, [])
