"""A user's own training: a made-up language pair, a tiny Transformer written by hand, and a plain loop."""

import math
import random
import re
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn import functional

PAD, START = 0, 1
SOURCE_WORDS = re.findall(r"\w+", "cat dog bird fish horse mouse sees likes follows finds small old lynx")
TARGET_WORDS = re.findall(r"\w+", "Katze Hund Vogel Fisch Pferd Maus sieht mag folgt findet klein alt Luchs")
VOCABULARY = 2 + len(SOURCE_WORDS)
RARE = VOCABULARY - 1  # in no pair of `make_pairs`
LONGEST = 8
BAD_LINE = 41  # of `poisoned`, in the fourth batch


def make_pairs(count, seed=0):
    """Pairs of ids, translated word by word. Pair i is line i + 1."""
    rng = random.Random(seed)
    sentences = [rng.choices(range(2, RARE), k=rng.randint(3, LONGEST)) for _ in range(count)]
    return [(ids, list(ids)) for ids in sentences]


def as_text(pairs):
    sides = zip(zip(*pairs, strict=True), (SOURCE_WORDS, TARGET_WORDS), strict=True)
    return [[" ".join(words[token - 2] for token in ids) for ids in side] for side, words in sides]


def padded(rows, left=False):
    longest = max(map(len, rows))
    fill = [[PAD] * (longest - len(row)) for row in rows]
    return torch.tensor([gap + row if left else row + gap for gap, row in zip(fill, rows, strict=True)])


def batches(pairs, size=12, left=False):
    for start in range(0, len(pairs), size):
        sources, targets = zip(*pairs[start : start + size], strict=True)
        yield {
            "line": torch.arange(len(sources)) + start + 1,
            "source": padded(sources),
            "previous": padded([[START, *target][: len(target)] for target in targets], left),
            "labels": padded(targets, left),
        }


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, states, memory, hidden):
        scores = self.query(states) @ self.key(memory).mT / math.sqrt(states.shape[-1])
        # The usual mask, which is finite in fp32 and -inf in fp16.
        scores = scores + (hidden * -1e9).to(scores.dtype)
        return self.out(scores.softmax(-1) @ self.value(memory))


class TinyTranslator(nn.Module):
    def __init__(self, width=16, dropout=0.0, norm=True, self_attention=0, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Parameter(torch.randn(LONGEST, width))
        self.passes = self_attention
        self.self_attention = Attention(width) if self_attention else None
        self.cross_attention = Attention(width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width) if norm else nn.Identity()
        self.output = nn.Linear(width, VOCABULARY)

    def forward(self, source, previous):
        memory = self.embedding(source) + self.positions[: source.shape[1]]
        states = self.embedding(previous) + self.positions[: previous.shape[1]]
        for _ in range(self.passes):
            future = torch.ones(previous.shape[1], previous.shape[1], dtype=torch.bool).triu(1)
            states = states + self.self_attention(states, states, future | (previous == PAD)[:, None])
        states = states + self.cross_attention(states, memory, (source == PAD)[:, None])
        states = states + self.dropout(self.down(self.up(states).relu().square()))
        return self.output(self.norm(states))


def poisoned(count=12 * 6):
    """A model that gives NaN for one word, and pairs of which one has it."""
    model = TinyTranslator(dropout=0.1)
    model.embedding.register_forward_hook(lambda _, args, out: out / (args[0] != RARE)[..., None])
    pairs = make_pairs(count)
    pairs[BAD_LINE - 1] = ([2, RARE, 3], [2, 4, 3])
    return model, pairs


def token_mean(model, batch):
    logits = model(batch["source"], batch["previous"])
    return functional.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten(), ignore_index=PAD)


def by_sentence(model, batch):
    logits = model(batch["source"], batch["previous"])
    losses = functional.cross_entropy(logits.mT, batch["labels"], ignore_index=PAD, reduction="none")
    return losses.sum(1) / (batch["labels"] != PAD).sum(1)


@dataclass
class Training:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    loss_function: object = token_mean
    fp16: bool = False
    scaler: object = None
    losses: list = field(default_factory=list)

    def __post_init__(self):
        self.scaler = self.scaler or torch.amp.GradScaler("cpu", enabled=self.fp16)

    def run(self, stream, watchdog=None, accumulate=1):
        for number, batch in enumerate(stream, 1):
            with torch.autocast("cpu", torch.float16, enabled=self.fp16):
                if watchdog is None:
                    loss = self.loss_function(self.model, batch)
                else:
                    loss = watchdog.watch(self.loss_function, self.model, batch, lines=batch["line"])
            self.losses.append(loss.mean().item())
            self.scaler.scale(loss.mean() / accumulate).backward()
            if number % accumulate == 0:
                if watchdog is not None:
                    watchdog.check()
                self.scaler.step(self.optimizer)
                self.scaler.update()
                self.optimizer.zero_grad()
        return self


def adam(model, rate=0.01):
    return torch.optim.Adam(model.parameters(), rate)


def weights_of(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
