"""Build a checkpoint's model and tokenizer with transformers, from files that are read here as data."""

import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from corpusscore.errors import ModelError, UsageError
from corpusscore.findings import Finding
from corpusscore.model.auto_network import AutoNetwork, check_norms
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH, Encoded, Tokenizer
from corpusscore.model.pretrained.auto import probing
from corpusscore.model.pretrained.auto.prompting import prompt_tokenizer
from corpusscore.model.pretrained.auto.tokenizer import seq2seq_tokenizer
from corpusscore.model.pretrained.files import Checkpoint, first_line, read_weights
from corpusscore.model.pretrained.request import HAS_ENCODER, ModelRequest
from corpusscore.model.pretrained.tokenizer_files import SAVE_THE_TOKENIZER, TOKENIZER_CONFIG, tokenizer_class
from corpusscore.model.translator import Translator
from corpusscore.model.weights import require_unquantised, weight_findings
from corpusscore.text.hashing import hash_files

OLDEST_TRANSFORMERS = 5

_SETTINGS_FILES = (TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")
# What transformers reads where there is no tokenizer.json.
_VOCABULARY_FILES = (
    *("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model", "vocab.json", "vocab.txt"),
    *("merges.txt", "vocab-src.json", "vocab-tgt.json", "prophetnet.tokenizer", "tekken.json"),
)
_WITHOUT_VOCABULARY = ("ByT5Tokenizer",)
_OTHER_TASK = re.compile(r"For(MaskedLM|PreTraining|\w*Classification|QuestionAnswering|MultipleChoice|CTC)$")
_POSITION_KEYS = ("max_position_embeddings", "max_decoder_position_embeddings", "max_seq_len")
# Left on tensor names by DistributedDataParallel and by torch.compile.
_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")


def load_auto(
    checkpoint: Checkpoint, files: Checkpoint, stored: Mapping[str, Any], request: ModelRequest
) -> Translator:
    """The checkpoint whose config.json is `stored`, and whose tokenizer is among the `files`."""
    name = checkpoint.name
    _require_transformers(name, stored["model_type"])
    with _silenced():
        config, model_class = _architecture(checkpoint, stored)
        tokenizer = _tokenizer(files, config, request)
        probes = _probes(name, tokenizer)
        weights = read_weights(checkpoint)
        findings = (*weight_findings(weights), *_code_findings(name, stored, model_class))
        module = _model(model_class, config, weights)
        network = probing.probed(AutoNetwork(module), probes)
    hashes = hash_files(checkpoint.found), hash_files(files.found)
    return Translator(network, tokenizer, name, DEFAULT_MAX_LENGTH, *hashes, findings)


def _require_transformers(name: str, family: str) -> None:
    try:
        from transformers import __version__ as version
    except ImportError as error:
        cause = first_line(error)
    else:
        if int(version.partition(".")[0]) >= OLDEST_TRANSFORMERS:
            return
        cause = f"this is {version}"
    raise ModelError(
        f"The model {name}, of the family {family!r}, needs transformers {OLDEST_TRANSFORMERS} ({cause}). "
        f"That is the extra corpusscore[transformers]: pip install 'transformers>={OLDEST_TRANSFORMERS}'"
    )


@contextmanager
def _silenced() -> Iterator[None]:
    """A block in which transformers logs nothing, and leaves the random state alone."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def _without_bars() -> Iterator[None]:
    """A block without transformers' progress bars. It would hide those of downloads too."""
    from transformers.utils import logging

    with ExitStack() as restoring:
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            restoring.callback(logging.enable_progress_bar)
        yield


def _architecture(checkpoint: Checkpoint, stored: Mapping[str, Any]) -> tuple[Any, Any]:
    """The config, and the class of transformers that predicts text with it."""
    import transformers

    name, kind = checkpoint.name, stored["model_type"]
    if kind not in transformers.CONFIG_MAPPING:
        remedy = (
            "It needs code from its repository, which corpusscore never runs."
            if stored.get("auto_map")
            else "A later release of transformers may."
        )
        raise ModelError(
            f"The model {name} is of the family {kind!r}, which transformers {transformers.__version__} "
            f"does not know. {remedy}"
        )
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    # A chat model that also reads images predicts text without them.
    tasks = (
        [transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING]
        if config.is_encoder_decoder
        else [transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING]
    )
    model_class = next((classes[type(config)] for classes in tasks if type(config) in classes), None)
    saved_as = next(iter(stored.get("architectures") or ()), kind)
    # BERT and its kin have a causal class too, which serves only if the config asks for it.
    decodes = any(getattr(config, key, False) for key in ("is_encoder_decoder", "is_decoder", "causal"))
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not decodes
    if model_class is None or is_encoder or _OTHER_TASK.search(saved_as):
        raise ModelError(
            f"The model {name} is a {saved_as}, which neither translates text nor continues it. "
            "Give a translation model or a causal language model. A sentence encoder goes with --encoder."
        )
    return config, model_class


def _tokenizer(files: Checkpoint, config: Any, request: ModelRequest) -> Tokenizer:
    import transformers

    for file in _SETTINGS_FILES:
        files.find(file)
    kind = tokenizer_class(files, config.to_dict())
    if kind and not any(hasattr(transformers, each) for each in (kind, f"{kind}Fast")):
        raise ModelError(
            f"The model {files.name} has the tokenizer {kind}, which is not part of transformers. "
            "corpusscore runs no code from a model's repository."
        )
    found = files.find("tokenizer.json") or [file for file in _VOCABULARY_FILES if files.find(file)]
    # Without its files, transformers would make a tokenizer that knows no word.
    if not (found or kind in _WITHOUT_VOCABULARY):
        raise files.lacking("tokenizer files", SAVE_THE_TOKENIZER)
    if config.model_type == "fsmt" and files.read_json("vocab-src.json") != files.read_json("vocab-tgt.json"):
        raise ValueError(
            "it has a vocabulary for each side, and FSMT's tokenizer reads both with the source's"
        )
    text = config.get_text_config(decoder=True)
    tokenizer, positions = _own_tokenizer(files, config), _positions(text)
    if not config.is_encoder_decoder:
        return prompt_tokenizer(tokenizer, text.vocab_size, request, positions)
    request.refuse("prompt", HAS_ENCODER)
    return seq2seq_tokenizer(tokenizer, config, request, positions)


def _own_tokenizer(files: Checkpoint, config: Any) -> Any:
    """That of AutoTokenizer, or its equal where mistral-common would give one that renders no template."""
    from transformers import AutoTokenizer

    if (tekken := files.find("tekken.json")) and not files.find("tokenizer.json"):
        from transformers.integrations.mistral import convert_tekken_tokenizer

        return convert_tekken_tokenizer(str(tekken))
    # The option also mends the tokenizer.json files that split words otherwise than their tekken.json.
    options = {"fix_mistral_regex": True} if tekken else {}
    return AutoTokenizer.from_pretrained(files.folder, config=config, trust_remote_code=False, **options)


def _probes(name: str, tokenizer: Tokenizer) -> Encoded:
    """The pairs that the model is tried on. Raises UsageError if its prompt leaves them no room."""
    pairs = tokenizer.encode(probing.SOURCES, probing.TARGETS)
    if pairs.longer_than(sys.maxsize).any():
        raise UsageError(
            f"{name} reads {pairs.positions:,} tokens at most, and its prompt or prefix takes "
            f"{tokenizer.without_source(pairs).source.lengths.max():,}, which leaves too few for a pair."
        )
    return pairs


def _positions(config: Any) -> int | None:
    """The most tokens that the model reads in a row, if it has a limit."""
    limits = [getattr(config, key, None) for key in _POSITION_KEYS]
    rotary = getattr(config, "rope_parameters", None) or {}
    # Beyond this, one long pair would change the frequencies for its whole batch.
    if rotary.get("rope_type") == "longrope":
        limits.append(rotary.get("original_max_position_embeddings"))
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


@_without_bars()
def _model(model_class: Any, config: Any, weights: dict[str, Tensor]) -> Any:
    """The model in fp32. It takes the tensors out of `weights`, so that none is held twice."""
    tensors = {}
    for name in list(weights):
        tensor = weights.pop(name)
        tensors[_WRAPPERS.sub("", name)] = tensor.float() if tensor.is_floating_point() else tensor
        if name.endswith("weight"):
            require_unquantised(name, tensor)
    if model_class.config_class is config.sub_configs.get("text_config"):  # the class has no use for images
        config = config.get_text_config()
    # Both are named, since a config may ask for a kernel from the Hub. The fused one has no soft cap.
    fused = model_class._supports_sdpa and not any(probing.soft_caps(config.to_dict()))
    module, report = model_class.from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=torch.float32,
        attn_implementation="sdpa" if fused else "eager",
        experts_implementation="eager",
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    # transformers fills the gaps with random numbers.
    for name in sorted(report["missing_keys"]):
        raise ValueError(f"the tensor {name} is missing, which a {model_class.__name__} needs")
    for name, found, wanted in sorted(report["mismatched_keys"]):
        raise ValueError(f"the tensor {name} has shape {list(found)}, and the config implies {list(wanted)}")
    check_norms(module)
    return module.eval()


def _code_findings(name: str, stored: Mapping[str, Any], model_class: Any) -> tuple[Finding, ...]:
    if not stored.get("auto_map"):
        return ()
    message = (
        f"The model {name} comes with code of its own, which was not run. The losses are those of "
        f"{model_class.__name__} in transformers, and are wrong if that code does something else."
    )
    return (Finding("own_code", message, {"architecture": model_class.__name__}),)
