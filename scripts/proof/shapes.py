"""Checkpoints with the shapes of published models and random weights, which are as slow as the real ones."""

import json
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

import sentencepiece


@dataclass(frozen=True)
class Shape:
    family: str  # "marian", "bert" or "m2m_100", which is NLLB's architecture
    vocabulary: int
    width: int
    layers: int  # in each stack
    heads: int
    feed_forward: int


MARIAN_BASE = Shape("marian", 58_101, 512, 6, 8, 2048)
NLLB_600M = Shape("m2m_100", 256_206, 1024, 12, 16, 4096)
LABSE = Shape("bert", 501_153, 768, 12, 12, 3072)


def save_checkpoint(folder: Path, shape: Shape, spm: Path, device: str = "cpu") -> None:
    """Write a checkpoint whose tokenizer is the SentencePiece model `spm`. `device` draws the weights."""
    import torch
    import transformers

    folder.mkdir(parents=True)
    processor = sentencepiece.SentencePieceProcessor(model_file=str(spm))
    own = map(processor.id_to_piece, range(len(processor)))
    pieces = list(dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", *own]))
    if shape.family == "marian":  # whose pad comes last, where CTranslate2 looks for it
        pieces += [f"unused{number}" for number in range(shape.vocabulary - len(pieces))]
        pieces[1], pieces[-1] = pieces[-1], pieces[1]
    ids = {piece: id_ for id_, piece in enumerate(pieces)}
    vocabulary = folder / "vocab.json"
    vocabulary.write_text(json.dumps(ids))

    sizes = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": shape.feed_forward}
    settings = {f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in sizes.items()}
    settings |= {"vocab_size": shape.vocabulary, "d_model": shape.width, "scale_embedding": True}
    if shape.family == "marian":
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
        transformers.MarianTokenizer(str(spm), str(spm), str(vocabulary)).save_pretrained(folder)
        controls = dict.fromkeys(("pad_token_id", "decoder_start_token_id"), ids["<pad>"])
        controls |= dict.fromkeys(("eos_token_id", "forced_eos_token_id"), ids["</s>"])
        config = transformers.MarianConfig(activation_function="swish", **controls, **settings)
    else:
        shutil.copy(spm, folder / "sentencepiece.bpe.model")
        unused = {"num_madeup_words": shape.vocabulary - len(ids)}
        (folder / "tokenizer_config.json").write_text(json.dumps(unused))
        config = transformers.M2M100Config(**settings)
    torch.manual_seed(0)
    with torch.device(device):
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
