"""The encoder's stage, timed from text to the tokens' matches, under random weights."""

from contextlib import closing
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import BertWordPieceTokenizer, processors

from corpusscore.commands.scoring import choose_shard_pairs
from corpusscore.executors.executor import Executor
from corpusscore.hardware import Hardware
from corpusscore.rank.signals.encoder import Encoder
from proof.corpus import MadeUpCorpus
from proof.forward import TOKENIZER_PAIRS
from proof.meter import Reading, metered
from proof.shapes import Shape

COMPARED_PAIRS = 16


def time_encoder(
    folder: Path, shape: Shape, pieces: int, corpus: MadeUpCorpus, hardware: Hardware
) -> tuple[Reading, str, float]:
    """The reading, the route, and the most that a cosine differs from transformers' in fp32 on the CPU."""
    tokenizer = BertWordPieceTokenizer()
    texts = corpus.sources[:TOKENIZER_PAIRS] + corpus.targets[:TOKENIZER_PAIRS]
    tokenizer.train_from_iterator(texts, pieces, show_progress=False)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    torch.manual_seed(0)
    sizes = {
        "hidden_size": shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
    }
    config = transformers.BertConfig(
        vocab_size=shape.vocabulary, intermediate_size=shape.feed_forward, **sizes
    )
    model = transformers.BertModel(config).eval()
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))

    encoder, step = Encoder(str(folder), hardware), choose_shard_pairs(hardware, True)
    shards = [
        (corpus.sources[at : at + step], corpus.targets[at : at + step])
        for at in range(0, len(corpus.sources), step)
    ]
    found = encoder.match(shards[0]).cosines[:COMPARED_PAIRS]  # which also compiles the kernels
    with metered(hardware) as reading, closing(Executor(hardware.workers)) as executor:
        assert sum(len(each.cosines) for each in executor.map(encoder.match, shards)) == len(corpus.sources)

    @torch.inference_mode()
    def vector(text: str) -> torch.Tensor:
        return model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state.mean(1)

    one, other = (torch.cat(list(map(vector, side[:COMPARED_PAIRS]))) for side in shards[0])
    difference = np.abs(found - torch.cosine_similarity(one, other).numpy()).max()
    return reading, getattr(encoder.engine, "route", "sentence-transformers"), float(difference)
