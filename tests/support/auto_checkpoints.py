"""Tiny checkpoints that only transformers can run, with random weights, and their losses by transformers."""

from functools import cache
from pathlib import Path

import tokenizers
import torch
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from tests.support.checkpoints import SOURCES, TARGETS, _sentencepiece, edited_copy

PROMPT = "Put this {source_lang} sentence into {target_lang}: {source}\nTranslation:\n"
CHAT_TEMPLATE = (
    "{{ bos_token }}Today is {{ strftime_now('%d %B') }}.\n"
    "{% for turn in messages %}<turn>{{ turn.role }}\n{{ turn.content | trim }}<over>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)

_DECODER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 600,
}
_BART = {
    "d_model": 32,
    **{f"{stack}_layers": 2 for stack in ("encoder", "decoder")},
    **{f"{stack}_attention_heads": 4 for stack in ("encoder", "decoder")},
    **{f"{stack}_ffn_dim": 48 for stack in ("encoder", "decoder")},
}
_T5 = {"d_model": 32, "d_kv": 8, "num_heads": 3, "d_ff": 48, "num_layers": 2, "decoder_start_token_id": 0}

# Each has its `model_type`, and what it sets beyond the tokenizer's ids.
DECODERS = {
    "llama": ("llama", {**_DECODER, "tie_word_embeddings": True}),
    "chat": ("qwen3", {**_DECODER, "head_dim": 8}),
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 600}),
    "soft_cap": ("gemma2", {**_DECODER, "head_dim": 8, "sliding_window": 9, "final_logit_softcapping": 2.0}),
    "logit_scale": ("cohere", {**_DECODER, "logit_scale": 0.3}),
    "head_bias": ("phi", _DECODER),
    "alibi": ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    "recurrent": ("mamba", {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4}),
}
ENCODER_DECODERS = {
    "mbart": ("mbart", {**_BART, "scale_embedding": True}),
    "mbart50": ("mbart", _BART),
    "bart": ("bart", {**_BART, "decoder_start_token_id": 2}),
    "umt5": ("umt5", _T5),
    "byt5": ("t5", _T5),
}
LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def options_for(name):
    """What `load_translator` and `Scorer` need for English to German."""
    return LANGUAGES | ({"prompt": PROMPT} if name in DECODERS else {})


def auto_checkpoint(tmp_path_factory, name):
    """Saved once in a test session. Do not change it."""
    return _saved(tmp_path_factory.getbasetemp() / f"auto checkpoint of {name}", name)


@cache
def _saved(folder, name):
    kind, settings = (DECODERS | ENCODER_DECODERS)[name]
    return save_auto(folder, kind, settings, _tokenizer(folder, name))


def overflowing_mbart(tmp_path_factory):
    """An mBART that overflows fp16 on every pair, just before transformers' clamp. Do not change it."""

    def amplify(tensors):
        for name in ("fc1", "fc2"):
            tensors[f"model.encoder.layers.1.{name}.weight"] *= 1000

    folder = tmp_path_factory.getbasetemp() / "mBART that overflows"
    return (
        folder
        if folder.exists()
        else edited_copy(auto_checkpoint(tmp_path_factory, "mbart"), folder, amplify)
    )


def token_of_only(pairs, row):
    """An id that this pair reads, and no other."""
    rows = [
        {*pairs.source.row(each).tolist(), *pairs.target.row(each).tolist()} for each in range(len(pairs))
    ]
    return min(rows.pop(row).difference(*rows))


def save_auto(folder, kind, settings, tokenizer):
    """Write a model of this `model_type` and the tokenizer into `folder`, and return the folder."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    config = AutoConfig.for_model(kind, **{"vocab_size": len(tokenizer) + 3, **ids, **settings})
    model = (AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM).from_config(config)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        biases = [buffer for name, buffer in model.named_buffers() if name == "final_logits_bias"]
        for tensor in [*(weight for weight in model.parameters() if weight.requires_grad), *biases]:
            is_norm = bool((tensor == 1).all())
            tensor.copy_(torch.randn(tensor.shape, generator=generator) * 0.15 + is_norm)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def byte_tokenizer(frame="<s> $A", **options):
    """A byte-level BPE, as most decoder-only models have."""
    from transformers import PreTrainedTokenizerFast

    core = tokenizers.Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=450,
        special_tokens=["<s>", "<pad>", "</s>", "<turn>", "<over>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([*SOURCES, *TARGETS, PROMPT], trainer)
    core.post_processor = processors.TemplateProcessing(frame, special_tokens=[("<s>", 0), ("</s>", 2)])
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, **roles, **options)


def _tokenizer(folder, name):
    from transformers import ByT5Tokenizer, MBart50Tokenizer, MBartTokenizer, T5Tokenizer

    folder.mkdir(parents=True, exist_ok=True)
    if name.startswith("mbart"):
        (folder / "sentencepiece.bpe.model").write_bytes(_sentencepiece(("source", "target")))
        return (MBartTokenizer if name == "mbart" else MBart50Tokenizer).from_pretrained(folder)
    if name == "umt5":
        (folder / "spiece.model").write_bytes(_sentencepiece(("source", "target"), t5=True))
        return T5Tokenizer.from_pretrained(folder, extra_ids=0)
    if name == "byt5":
        return ByT5Tokenizer()
    if name == "bart":
        return byte_tokenizer("<s> $A </s>")
    return byte_tokenizer(chat_template=CHAT_TEMPLATE if name == "chat" else None)


def trainer_ids(tokenizer, prompt, target, end=None):
    """A pair's given ids and its scored ids, as TRL's SFTTrainer has them, up to the first `end` of these."""
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": target}]
        template = tokenizer.chat_template.replace("{{ strftime_now('%d %B') }}", "01 January")
        # The last turn is for a template that ends a reply only by beginning another.
        asked, whole = (
            tokenizer.apply_chat_template(chat, chat_template=template, add_generation_prompt=True).input_ids
            for chat in (turns[:1], [*turns, turns[0]])
        )
    else:
        asked, whole = tokenizer([prompt, prompt + target + tokenizer.eos_token]).input_ids
    cut = next((at for at, id_ in enumerate(asked) if id_ != whole[at]), len(asked))
    last = whole.index(tokenizer.convert_tokens_to_ids(end or tokenizer.eos_token), cut)
    return whole[:cut], whole[cut : last + 1]


def decoder_losses(name, sources, targets, prompt=PROMPT, end=None, model_class="AutoModelForCausalLM"):
    """Each pair's token losses under a decoder-only model, one pair at a time."""
    import transformers

    model = getattr(transformers, model_class).from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    tokenizer, losses = transformers.AutoTokenizer.from_pretrained(name), []
    for source, target in zip(sources, targets, strict=True):
        text = prompt.format(source=source, source_lang="English", target_lang="German")
        ids, labels = trainer_ids(tokenizer, text, target, end)
        with torch.no_grad():
            logits = model(torch.tensor([ids + labels]), use_cache=False).logits[0, len(ids) - 1 : -1]
        losses.append(_losses(logits, torch.tensor(labels)))
    return losses


def seq2seq_losses(name, sources, targets):
    """Each pair's token losses under an encoder-decoder, less those of tags and of a start token."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    tokenizer, losses = AutoTokenizer.from_pretrained(name), []
    if model.config.model_type == "mbart":
        tokenizer.src_lang, tokenizer.tgt_lang = "en_XX", "de_DE"
    for source, target in zip(sources, targets, strict=True):
        inputs = tokenizer(source, text_target=target, return_tensors="pt")
        inputs.pop("token_type_ids", None)
        with torch.no_grad():
            logits = model(**inputs).logits[0]
        scored = [
            token not in ("<s>", "de_DE") for token in tokenizer.convert_ids_to_tokens(inputs.labels[0])
        ]
        losses.append(_losses(logits, inputs.labels[0])[scored])
    return losses


def _losses(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none").numpy()
