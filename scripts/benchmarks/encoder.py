"""Time a whole `score --encoder` run beside sentence-transformers' `encode` alone, and compare their vectors.

    python scripts/benchmark.py encoder DATA/clean/news.en DATA/clean/news.de

Both are whole processes. The last row leaves out the start-up of `encode`, and the loading of its model.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.processes import CORPUSSCORE, measure
from benchmarks.tables import megabytes, print_header, print_row

WARM_UP_PAIRS, COMPARED_SENTENCES = 25, 50
ENCODE = """
import json, sys, time, numpy, sentence_transformers
model, texts = sentence_transformers.SentenceTransformer(sys.argv[1], device="cpu"), json.load(sys.stdin)
began = time.monotonic()
numpy.save("vectors.npy", model.encode(texts, normalize_embeddings=True))
print(time.monotonic() - began)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--pairs", type=int, default=800)
    parser.add_argument(
        "--encoder", default="sentence-transformers/LaBSE", help="one of BERT or XLM-R, without a prompt"
    )


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs, name = corpora.read_pairs(arguments.sides)[: arguments.pairs], arguments.encoder
    texts = list(dict.fromkeys(text for pair in pairs for text in pair))
    for size in (WARM_UP_PAIRS, len(pairs)):  # the first run after a change compiles the kernels
        files = corpora.write_sides(pairs[:size], work / "corpus", corpora.languages_of(arguments.sides))
        ours = measure(
            [*CORPUSSCORE, "score", *files, "-o", "run", "--overwrite", "--device", "cpu", "--encoder", name],
            work,
        )
    (work / "texts.json").write_text(json.dumps(texts))
    peer = measure([sys.executable, "-c", ENCODE, name], work, stdin="texts.json")
    alone = float((work / "stdout").read_text())
    print_header("Pairs", "Tool", "Seconds", "Against `score`", "CPU", "Memory")
    for tool, cost in (("`score --encoder`", ours), ("`encode`", peer)):
        ratio = f"{cost.seconds / ours.seconds:.2f}"
        print_row(
            len(pairs), tool, f"{cost.seconds:.1f}", ratio, f"{cost.cpu_seconds:.1f}", megabytes(cost.memory)
        )
    print_row(len(pairs), "The call alone", f"{alone:.1f}", f"{alone / ours.seconds:.2f}", "", "")
    difference = (
        _vectors(name, texts[:COMPARED_SENTENCES]) - np.load(work / "vectors.npy")[:COMPARED_SENTENCES]
    )
    print(f"\nAn element of a vector differs by at most {np.abs(difference).max():.5f}.")


def _vectors(name: str, texts: list[str]) -> np.ndarray:
    import torch

    from corpusscore.model.inference.matching import EncoderReplica
    from corpusscore.model.pretrained.bert import load_bert
    from corpusscore.model.sentence_encoder import tokenise

    bert = load_bert(name)
    assert bert is not None
    replica = EncoderReplica(bert, "", "cpu", torch.float32, "numba")
    with torch.inference_mode():
        return replica.encode(tokenise(bert.tokenizer, texts)[0].clipped(bert.max_tokens)).vectors.numpy()
