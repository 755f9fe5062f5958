"""Each toolkit's own commands to train a tiny model, score pairs with it and convert it.

They run in a folder that has raw.en and raw.de, the same split by SentencePiece as spm.en and spm.de, and
spm.model. For each corpus, such as spm, spm-test has the pairs to score.
"""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

LANGUAGES = ("en", "de")
TEST_PAIRS = 200
UPDATES = 400

# The converter fails on the zeros after the stored options.
MEND_MARIAN = """
import numpy as np
model = dict(np.load("model.npz"))
model["special:model.yml"] = np.append(np.trim_zeros(model["special:model.yml"]), np.int8(0))
np.savez("trimmed.npz", **model)
"""


@dataclass(frozen=True)
class Shell:
    """Runs commands of one environment in one folder, on one thread, and logs them there."""

    environment: Path
    folder: Path

    def __call__(self, command: str, *arguments: str) -> str:
        path = f"{self.environment.resolve() / 'bin'}{os.pathsep}{os.environ['PATH']}"
        variables = {**os.environ, "PATH": path, "PYTHONPATH": "", "OMP_NUM_THREADS": "1"}
        words = [*shlex.split(command), *arguments]
        done = subprocess.run(words, cwd=self.folder, env=variables, capture_output=True, encoding="utf-8")
        with (self.folder / "log").open("a", encoding="utf-8") as log:
            log.write(f"$ {shlex.join(words)}\n{done.stdout}{done.stderr}")
        if done.returncode:
            raise SystemExit(f"{words[0]} failed:\n{done.stderr[-2000:]}")
        return done.stdout + done.stderr

    def add_test_pairs(self, corpus: str) -> None:
        for language in LANGUAGES:
            lines = (self.folder / f"{corpus}.{language}").read_bytes().splitlines(keepends=True)
            (self.folder / f"{corpus}-test.{language}").write_bytes(b"".join(lines[:TEST_PAIRS]))


@dataclass(frozen=True)
class Trained:
    """A checkpoint, and what its toolkit makes of the test pairs."""

    checkpoint: str
    converter: str  # the command, with {} for the checkpoint and without --output_dir
    split: str  # the corpus as the model reads it
    loss_sums: list[float]
    # Python that copies the checkpoint argv[1] to argv[2], with a NaN in row argv[3] of the source's table.
    poisoner: str | None = None


def _torch_poisoner(table: str) -> str:
    return (
        "import sys, torch; stored = torch.load(sys.argv[1]); "
        f"stored['model']['{table}'][int(sys.argv[3]), 0] = float('nan'); torch.save(stored, sys.argv[2])"
    )


def fairseq(run: Shell, split: str, options: str, *, joined: bool = False) -> Trained:
    if split == "bpe":
        run("subword-nmt learn-joint-bpe-and-vocab -i raw.en raw.de -s 800 -o codes --write-vocabulary a b")
        for language in LANGUAGES:
            run(f"subword-nmt apply-bpe -c codes -i raw.{language} -o bpe.{language}")
        run.add_test_pairs("bpe")
    corpora = f"--trainpref {split} --validpref {split}-test --testpref {split}-test"
    run(f"fairseq-preprocess -s en -t de {corpora} --destdir data-bin {'--joined-dictionary' * joined}")
    sizes = " ".join(
        f"--{stack}-layers 2 --{stack}-embed-dim 64 --{stack}-ffn-embed-dim 128 --{stack}-attention-heads 4"
        for stack in ("encoder", "decoder")
    )
    run(
        f"fairseq-train data-bin --cpu --num-workers 0 --arch transformer {sizes} {options} --optimizer adam "
        f"--lr 0.003 --max-tokens 1000 --max-update {UPDATES} --no-epoch-checkpoints --save-dir ."
    )
    printed = run(
        "fairseq-generate data-bin --cpu --num-workers 0 --path checkpoint_last.pt --score-reference"
    )
    bits = {int(number): scores.split() for number, scores in re.findall(r"^P-(\d+)\t(.*)", printed, re.M)}
    sums = [-math.log(2) * sum(map(float, bits[number])) for number in sorted(bits)]
    converter = "ct2-fairseq-converter --model_path {} --data_dir data-bin"
    return Trained(
        "checkpoint_last.pt", converter, split, sums, _torch_poisoner("encoder.embed_tokens.weight")
    )


def opennmt_py(run: Shell, split: str, options: dict) -> Trained:
    if split == "joiners":
        run(
            "python -c",
            "import pyonmttok; words = pyonmttok.Tokenizer('aggressive', joiner_annotate=True); "
            "learner = pyonmttok.BPELearner(words, symbols=800); "
            "[learner.ingest_file(f'raw.{each}') for each in ('en', 'de')]; bpe = learner.learn('codes'); "
            "[bpe.tokenize_file(f'raw.{each}', f'joiners.{each}') for each in ('en', 'de')]",
        )
        run.add_test_pairs("joiners")
    config = {
        "data": {"corpus_1": {"path_src": f"{split}.en", "path_tgt": f"{split}.de"}},
        **{"save_data": "data", "src_vocab": "vocab.en", "tgt_vocab": "vocab.de", "save_model": "model"},
        **{"encoder_type": "transformer", "decoder_type": "transformer", "self_attn_type": "scaled-dot"},
        **{"layers": 2, "heads": 4, "hidden_size": 64, "word_vec_size": 64, "transformer_ff": 128},
        **{"optim": "adam", "learning_rate": 0.003, "param_init": 0, "param_init_glorot": True, "seed": 1},
        **{"batch_type": "tokens", "normalization": "tokens", "batch_size": 1000, "bucket_size": 3000},
        **{"train_steps": UPDATES, "save_checkpoint_steps": UPDATES, "num_workers": 0, **options},
    }
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    run("onmt_build_vocab -config config.yaml -n_sample -1")
    run("onmt_train -config config.yaml")
    checkpoint = f"model_step_{UPDATES}.pt"
    printed = run(
        f"onmt_translate -model {checkpoint} -src {split}-test.en -tgt {split}-test.de -output translations "
        "-verbose -beam_size 1 -max_length 2 -max_length_ratio 0 -batch_size 1"
    )
    sums = [-float(score) for score in re.findall(r"^GOLD SCORE: (\S+)$", printed, re.M)]
    converter = "ct2-opennmt-py-converter --model_path {} --unsafe_deserialization"
    poisoner = _torch_poisoner("encoder.embeddings.make_embedding.emb_luts.0.weight")
    return Trained(checkpoint, converter, split, sums, poisoner)


def opennmt_tf(run: Shell, options: str) -> Trained:
    (run.folder / "model.py").write_text(
        "from opennmt import inputters, models\n"
        "def model():\n"
        "    return models.Transformer(inputters.WordEmbedder(64), inputters.WordEmbedder(64),\n"
        f"        num_layers=2, num_units=64, num_heads=4, ffn_inner_dim=128, {options})\n"
    )
    config = {
        "model_dir": "checkpoints",
        "data": {
            **{"train_features_file": "spm.en", "train_labels_file": "spm.de"},
            **{"source_vocabulary": "vocab.en", "target_vocabulary": "vocab.de"},
        },
        "params": {"optimizer": "Adam", "learning_rate": 0.003, "decay_type": None},
        "train": {
            "batch_size": 1000,
            "effective_batch_size": None,
            "max_step": UPDATES,
            "average_last_checkpoints": 0,
        },
    }
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    for language in LANGUAGES:
        run(f"onmt-build-vocab --save_vocab vocab.{language} spm.{language}")
    main = "onmt-main --config config.yaml --auto_config --seed 1 --intra_op_parallelism_threads 1"
    run(f"{main} --model model.py train")
    run(f"{main} score --features_file spm-test.en --predictions_file spm-test.de --output_file scores")
    lines = (run.folder / "scores").read_text(encoding="utf-8").splitlines()
    sums = [float(line.split()[0]) for line in lines]
    converter = "ct2-opennmt-tf-converter --config config.yaml --model_path {}"
    return Trained("checkpoints", converter, "spm", sums)


def marian(run: Shell, options: str) -> Trained:
    common = "--cpu-threads 1 --vocabs vocab.en.yml vocab.de.yml --workspace 256"
    run(
        f"pymarian train {common} --model model.npz --type transformer --train-sets spm.en spm.de {options} "
        "--enc-depth 2 --dec-depth 2 --dim-emb 64 --transformer-dim-ffn 128 --transformer-heads 4 --seed 1 "
        f"--learn-rate 0.003 --mini-batch-words 1000 --after-batches {UPDATES}"
    )
    run("python -c", MEND_MARIAN)
    run(f"pymarian score {common} --model model.npz --train-sets spm-test.en spm-test.de --output scores")
    sums = [-float(line) for line in (run.folder / "scores").read_text().split()]
    poisoner = (
        "import sys, numpy; stored = dict(numpy.load(sys.argv[1])); "
        "stored['encoder_Wemb'][int(sys.argv[3]), 0] = numpy.nan; numpy.savez(sys.argv[2], **stored)"
    )
    converter = "ct2-marian-converter --model_path {} --vocab_paths vocab.en.yml vocab.de.yml"
    return Trained("trimmed.npz", converter, "spm", sums, poisoner)


# By toolkit and then by name.
MODELS: dict[str, dict[str, Callable[[Shell], Trained]]] = {
    "fairseq": {
        "post-norm, @@": lambda run: fairseq(run, "bpe", ""),
        "pre-norm, learnt positions, tied": lambda run: fairseq(
            run,
            "spm",
            "--encoder-normalize-before --decoder-normalize-before --encoder-learned-pos "
            "--decoder-learned-pos --layernorm-embedding --no-scale-embedding --activation-fn gelu "
            "--share-all-embeddings",
            joined=True,
        ),
    },
    "opennmt-py": {
        "sinusoids, joiners": lambda run: opennmt_py(run, "joiners", {"position_encoding": True}),
        "relative positions": lambda run: opennmt_py(
            run, "spm", {"max_relative_positions": 8, "pos_ffn_activation_fn": "gelu", "add_ffnbias": True}
        ),
    },
    "opennmt-tf": {
        "pre-norm, sinusoids": lambda run: opennmt_tf(run, ""),
        "post-norm, relative positions": lambda run: opennmt_tf(
            run, "pre_norm=False, position_encoder_class=None, maximum_relative_position=8"
        ),
    },
    "marian": {
        "post-norm, swish": lambda run: marian(run, "--tied-embeddings"),
        "pre-norm, relu": lambda run: marian(
            run,
            "--transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n "
            "--transformer-ffn-activation relu",
        ),
    },
}
